# The loader keeps an auditing library in a namespace of its own, where no sanitizer's runtime can live.
add_library(tern-inject MODULE inject.c)
set_target_properties(tern-inject PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_compile_options(tern-inject PRIVATE -fno-sanitize=all)
target_link_options(tern-inject PRIVATE -fno-sanitize=all)
target_link_libraries(tern-inject PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tern tern-inject)
