# These need packages from outside, so they run only under `make interop`.
set(TEST_OPTIONS CONFIGURATIONS interop)

tern_python_test(test_headers TIMEOUT 900)
tern_python_test(test_netpipe TIMEOUT 900)
tern_python_test(test_launchers TIMEOUT 1800)
tern_python_test(test_cluster TIMEOUT 1800)
tern_python_test(test_files TIMEOUT 1800)
tern_python_test(test_profile_page TIMEOUT 1800)

if(mpich IN_LIST TERN_ABIS)
    tern_python_test(test_coarrays TIMEOUT 1800)
endif()
if(TARGET mpifort)
    tern_python_test(test_fortran TIMEOUT 1800)
    tern_python_test(test_scalapack TIMEOUT 1800)
    tern_python_test(test_applications TIMEOUT 1800)
endif()
