# `make soak` runs the same for 15 minutes.
tern_test(soak SOURCES data.c steps.c RANKS 5 ENV TERN_PRETEND_NODES=2 ARGS 2 LABELS threads)
