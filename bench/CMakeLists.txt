# Each file here is a program. Nothing here is a test, since tests judge no speed.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME_WE)
    tern_program(${name})
endforeach()
add_subdirectory(operations)
add_subdirectory(programs)
