tern_test(local_calls RANKS 1)
tern_test(collectives RANKS 3)
tern_test(partitioned_counts RANKS 1)
tern_python_test(test_tolerated)
