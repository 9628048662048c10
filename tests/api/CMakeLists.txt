tern_test(interface RANKS 1)
tern_test(arguments RANKS 2)

tern_python_test(test_generator)
tern_python_test(test_layout)
tern_python_test(test_library)
tern_python_test(test_every_argument)
tern_python_test(test_wrappers)
tern_python_test(test_install ENV "TEST_CMAKE=${CMAKE_COMMAND}")
