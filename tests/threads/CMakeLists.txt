# The folder's name labels these tests, which has them run under ThreadSanitizer too.
foreach(name levels concurrent hooks)
    tern_program(${name} SOURCES ../p2p/traffic.c)
endforeach()

foreach(level single funneled serialized multiple)
    tern_test(levels RANKS 2 ARGS world ${level})
    tern_test(levels RANKS 2 ARGS session ${level})
endforeach()
tern_test(levels RANKS 2 ARGS both multiple)

tern_test(concurrent RANKS 2 4)
tern_test(concurrent RANKS 2 ENV TERN_LANES=1 TERN_SPIN_MICROSECONDS=0 TERN_CMA=0)

foreach(name lanes waiting hooks background partitioned)
    tern_test(${name} RANKS 2)
    tern_test(${name} RANKS 2 ENV TERN_SPIN_MICROSECONDS=0 TERN_CMA=0)
endforeach()
tern_test(waiting RANKS 2 ENV TERN_LANES=1 TERN_SPIN_MICROSECONDS=0)
tern_test(waiting RANKS 2 ENV TERN_SPIN_MICROSECONDS=1000000 ARGS one_waiter_polls_and_hands_over)
tern_test(background RANKS 2 ENV MPIR_CVAR_ASYNC_PROGRESS=1)
tern_test(pairing RANKS 2 ENV TERN_NO_LOCAL=1)
tern_python_test(test_collectives)
