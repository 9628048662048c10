# It goes into programs that were built without sanitizers too.
file(GLOB heap_sources CONFIGURE_DEPENDS ../base/heap/*.c)
add_library(tern-heap MODULE malloc.c ${heap_sources})
set_target_properties(tern-heap PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" C_VISIBILITY_PRESET hidden)
target_include_directories(tern-heap PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(tern-heap PRIVATE -fno-builtin-malloc -fno-plt -fno-sanitize=all)
target_link_libraries(tern-heap PRIVATE ${SYSTEM_LIBRARIES})
# initfirst: other libraries' fork handlers may use the heap, so its own must be registered before them.
target_link_options(tern-heap PRIVATE -fno-sanitize=all LINKER:--no-undefined LINKER:-z,initfirst)
add_dependencies(tern tern-heap)
