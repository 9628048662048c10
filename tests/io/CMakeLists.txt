tern_test(property RANKS 1 2 5)
tern_test(property RANKS 4 ENV TERN_PRETEND_NODES=2 ARGS 1000 50)
