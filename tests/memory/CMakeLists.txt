# Sanitizers would switch mappable memory off.
set(on TERN_MAPPABLE_MEMORY=on)

tern_test(messages RANKS 2 ENV ${on})
tern_test(messages RANKS 2 ENV ${on} TERN_CMA=0 TERN_RING_BUDGET=0 TERN_SPIN_MICROSECONDS=0)
tern_test(messages RANKS 2 ENV ${on} CLOSE_HEAP=1 EXPECT_PRIVATE=1)

tern_test(collectives RANKS 2 3 5 ENV ${on} TERN_COLL_SHARED_AFTER=0)
tern_test(collectives RANKS 3 ENV ${on} TERN_COLL_SHARED_AFTER=0 TERN_CMA=0 CLOSE_HEAP=1 EXPECT_PRIVATE=1)

tern_test(windows RANKS 3 ENV ${on})
tern_test(windows RANKS 2 ENV ${on} TERN_CMA=0)
tern_test(windows RANKS 2 ENV ${on} CLOSE_HEAP=1 EXPECT_PRIVATE=1)

tern_test(allocation RANKS 2 ENV ${on})
tern_test(allocation RANKS 1 ENV ${on} ARGS the_descriptor_may_be_closed)
tern_test(allocation RANKS 2 ENV ${on} ARGS the_limit_on_file_sizes_is_no_error)
tern_test(allocation RANKS 2 ENV ${on} ARGS a_limited_address_space_is_left_to_the_program)

# A sanitizer needs mappings, descriptors and malloc for itself.
if(NOT TERN_SANITIZE)
    tern_test(allocation ARGS small_blocks_are_cheap)
    tern_test(allocation ARGS more_than_the_machine_has_is_an_error)
    tern_test(allocation RANKS 2 ARGS the_limit_on_descriptors_is_no_error)
    tern_test(allocation RANKS 2 ARGS the_limit_on_mappings_is_no_error)

    tern_test(malloc RANKS 2 FLAGS --shared-heap)
    tern_test(malloc RANKS 2 ENV EXPECT_PRIVATE=1 ARGS every_form_is_served)
    tern_python_test(test_programs)
endif()
