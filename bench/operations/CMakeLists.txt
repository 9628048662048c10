tern_program(operations SOURCES collectives.c messages.c windows.c "${PROJECT_SOURCE_DIR}/tests/p2p/restrictions.c")
