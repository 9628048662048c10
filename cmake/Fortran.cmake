# Sets FORTRAN_ENABLED if the Fortran bindings are wanted and can be built. They read gfortran's descriptors of
# arrays, so they need that compiler.

if(NOT TERN_FORTRAN)
    return()
endif()

include(CheckLanguage)
check_language(Fortran)
if(NOT CMAKE_Fortran_COMPILER)
    message(STATUS "No Fortran compiler: building without the Fortran bindings")
    unset(CMAKE_Fortran_COMPILER CACHE) # so that one which is installed later is found
    return()
endif()

enable_language(Fortran)
if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU" AND CMAKE_Fortran_COMPILER_VERSION VERSION_GREATER_EQUAL 10)
    set(FORTRAN_ENABLED ON)
    set(CMAKE_Fortran_FLAGS_RELEASE -O2)
else()
    message(STATUS "${CMAKE_Fortran_COMPILER} is not gfortran 10 or later: building without the Fortran bindings")
endif()
