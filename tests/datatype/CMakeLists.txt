tern_test(calls RANKS 1)
tern_test(property RANKS 1 SOURCES model.c)
tern_test(property RANKS 2 ARGS transfer)
tern_unit_test(cursors SOURCES model.c)
