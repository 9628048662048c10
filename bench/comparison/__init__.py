"""The comparison of Tern with other MPIs, which bench/compare runs."""
