# The plug-ins for fabric libraries, each built where its headers are. Nothing links them.

function(add_fabric_plugin name header library)
    find_path(TERN_${name}_HEADERS ${header})
    find_library(TERN_${name}_LIBRARY ${library})
    if(NOT TERN_${name}_HEADERS OR NOT TERN_${name}_LIBRARY)
        message(STATUS "No ${header}, so the transport ${name} is not built")
        return()
    endif()
    add_library(tern-${name} MODULE ${name}/${name}.c)
    set_target_properties(tern-${name} PROPERTIES
        C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
    target_include_directories(tern-${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    target_include_directories(tern-${name} SYSTEM PRIVATE "${TERN_${name}_HEADERS}")
    target_link_libraries(tern-${name} PRIVATE "${TERN_${name}_LIBRARY}")
    add_dependencies(tern tern-${name})
endfunction()

add_fabric_plugin(ofi rdma/fi_tagged.h fabric)
add_fabric_plugin(ucx ucp/api/ucp.h ucp)
