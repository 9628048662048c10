# The compiler wrappers, their manual page, and the files for pkg-config. Each finds the install from its own
# place, so the tree can be moved.

if(TERN_SANITIZE)
    set(SANITIZE_FLAGS -fsanitize=${TERN_SANITIZE})
endif()

function(add_link path target)
    file(CREATE_LINK ${target} "${PROJECT_BINARY_DIR}/${path}" SYMBOLIC)
endfunction()

# Makes the wrapper `name` for each ABI. Further arguments are other names for it.
function(add_wrapper name LANGUAGE_NAME COMPILER_VARIABLE COMPILER)
    foreach(abi IN LISTS TERN_ABIS)
        set(suffix "${SUFFIX_OF_${abi}}")
        configure_file(wrapper.sh.in "${PROJECT_BINARY_DIR}/bin/${name}${suffix}" @ONLY)
        foreach(alias IN LISTS ARGN)
            add_link(bin/${alias}${suffix} ${name}${suffix})
        endforeach()
        foreach(page IN ITEMS ${name} ${ARGN})
            if(NOT "${page}${suffix}" STREQUAL "mpicc")
                add_link(share/man/man1/${page}${suffix}.1 mpicc.1)
            endif()
        endforeach()
    endforeach()
endfunction()

function(add_package package package_version abi)
    set(suffix "${SUFFIX_OF_${abi}}")
    if(abi STREQUAL "standard")
        set(DEFINITIONS -DMPI_ABI)
    endif()
    if(abi IN_LIST TERN_ABIS)
        configure_file(package.pc.in "${PROJECT_BINARY_DIR}/lib/pkgconfig/${package}.pc" @ONLY)
    endif()
endfunction()

configure_file(mpicc.1 "${PROJECT_BINARY_DIR}/share/man/man1/mpicc.1" COPYONLY)

# The compilers are named without their folder, which another machine may not have.
get_filename_component(c_compiler "${CMAKE_C_COMPILER}" NAME)
if(c_compiler MATCHES "^mpi")
    set(c_compiler cc) # or the wrapper would run itself
endif()
string(REGEX REPLACE "gcc" "g++" cxx_compiler ${c_compiler})
string(REGEX REPLACE "clang" "clang++" cxx_compiler ${cxx_compiler})
if(cxx_compiler STREQUAL c_compiler)
    set(cxx_compiler c++)
endif()

add_wrapper(mpicc C MPICH_CC ${c_compiler})
add_wrapper(mpicxx C++ MPICH_CXX ${cxx_compiler} mpic++)
if(FORTRAN_ENABLED)
    get_filename_component(fortran_compiler "${CMAKE_Fortran_COMPILER}" NAME)
    if(fortran_compiler MATCHES "^(mpi|f95$)")
        set(fortran_compiler gfortran)
    endif()
    add_wrapper(mpifort Fortran MPICH_FC ${fortran_compiler} mpif90 mpif77)
endif()

add_package(mpich ${MPICH_VERSION} mpich)
add_package(mpi ${MPICH_VERSION} mpich)
add_package(tern ${PROJECT_VERSION} mpich)
add_package(mpi_abi ${PROJECT_VERSION} standard)

# Commands that ask the library about itself.
list(GET TERN_ABIS 0 first_abi)
foreach(command mpivars mpichversion)
    add_executable(${command} ${command}.c)
    target_link_libraries(${command} PRIVATE ${LIBRARY_OF_${first_abi}} ${CMAKE_DL_LIBS})
    set_target_properties(${command} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
    add_dependencies(${command} generate)
    add_dependencies(tern ${command})
endforeach()
target_compile_definitions(mpichversion PRIVATE TERN_COMPILER="${c_compiler} ${CMAKE_C_COMPILER_VERSION}")
