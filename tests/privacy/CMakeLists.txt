if(NOT CMAKE_CROSSCOMPILING) # there is no OpenSSL for the target
    tern_unit_test(records)
endif()
tern_program(talk)
tern_python_test(test_encryption)
