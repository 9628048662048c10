tern_program(rank)

# Linked with the library's objects, to reach what is hidden.
parse_program_arguments()
build_program(cpus objects)

add_executable(launch_place place.c)
set_target_properties(launch_place PROPERTIES OUTPUT_NAME place)
target_link_libraries(launch_place PRIVATE tern_common)

tern_python_test(test_flags)
tern_python_test(test_cpus)
tern_python_test(test_streams)
tern_python_test(test_failures)
tern_python_test(test_joining)
tern_python_test(test_scripts)
tern_python_test(test_host_lists)
tern_python_test(test_remote)
tern_python_test(test_libraries)
