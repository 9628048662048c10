tern_test(mpit RANKS 2 ENV TERN_CMA_THRESHOLD=70000)
tern_test(mpit RANKS 2 ENV MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD=70000 TERN_NO_LOCAL=1)

tern_program(faults)
tern_program(uneven)
tern_python_test(test_check)
tern_python_test(test_commands)
tern_python_test(test_profile)
