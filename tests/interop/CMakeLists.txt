# These need packages from outside, so they run only under `make interop`.
set(TEST_OPTIONS CONFIGURATIONS interop)

tern_python_test(test_headers TIMEOUT 900)
tern_python_test(test_netpipe TIMEOUT 900)
tern_python_test(test_launchers TIMEOUT 1800)
tern_python_test(test_cluster TIMEOUT 1800)
tern_python_test(test_files TIMEOUT 1800)
tern_python_test(test_profile_page TIMEOUT 1800)
tern_python_test(test_checkers TIMEOUT 1800)

if(mpich IN_LIST TERN_ABIS)
    tern_python_test(test_cxx TIMEOUT 1800)
    tern_python_test(test_coarrays TIMEOUT 1800)
endif()
if(TARGET mpifort)
    tern_python_test(test_fortran TIMEOUT 1800)
    tern_python_test(test_scalapack TIMEOUT 1800)
    tern_python_test(test_applications TIMEOUT 1800)
    tern_python_test(test_petsc TIMEOUT 1800)
    tern_python_test(test_fenics TIMEOUT 1800)
endif()
if(TARGET mpifort AND TARGET mpifort_abi)
    tern_python_test(test_build_systems TIMEOUT 1800)

    # This builds Tern twice more, so it runs only under `make test-package`.
    set(TEST_OPTIONS CONFIGURATIONS package)
    tern_python_test(test_packages LABELS package TIMEOUT 3600)
endif()
