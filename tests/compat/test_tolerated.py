"""What Tern takes for MPICH's sake is silent in a plain run, and a warning with its line under --check."""

import unittest

from harness import MPIEXEC, program, run

LOCAL_CALLS = {
    "null_type": ("MPI_Isend", "datatype is null or invalid"),
    "uncommitted_type": ("MPI_Recv_init", "datatype is not committed"),
    "nothing_packed_beyond_the_end": ("MPI_Unpack", "position is 20"),
    "other_representation": ("MPI_Pack_external", 'datarep is "native"'),
    "empty_subarray_outside": ("MPI_Type_create_subarray", "starts beyond the array"),
    "undistributed_dimension_on_two": ("MPI_Type_create_darray", "not distributed"),
    "grid_smaller_than_size": ("MPI_Type_create_darray", "size is 4"),
    "fortran_type_freed": ("MPI_Type_free", "predefined"),
    "fortran_type_of_any_precision": ("MPI_Type_create_f90_real", "both MPI_UNDEFINED"),
    "freed_key": ("MPI_Comm_get_attr", "has been freed"),
    "unknown_error_code": ("MPI_Error_string", "errorcode is -1"),
    "error_strings": ("MPI_Add_error_string", "2000 characters"),
    "started_again": ("MPI_Start", "started again"),
    "handler_of_another_kind": ("MPI_Comm_set_errhandler", "made for a window"),
    "empty_reduction_in_place": ("MPI_Reduce_local", "MPI_IN_PLACE"),
    "overlapping_sendrecv": ("MPI_Sendrecv", "buffers overlap"),
    "odd_alignment": ("MPI_Alloc_mem", "power of two"),
}

COLLECTIVES = {
    "null_type": ("MPI_Bcast", "null or invalid"),
    "null_types_of_empty_blocks": ("MPI_Alltoallw", ""),
    "in_place_for_nothing": ("MPI_Bcast", "MPI_IN_PLACE"),
    "own_block_as_another_type": ("MPI_Gather", ""),
    "freed_request": ("MPI_Request_free", ""),
    "negative_color": ("MPI_Comm_split", "color"),
}


class Tolerated(unittest.TestCase):
    def assert_told(self, name, ranks, findings, **env):
        self.assertEqual(run(MPIEXEC, "-n", ranks, program(name), *findings, env=env).stderr, "")
        for case, (call, text) in findings.items():
            with self.subTest(case):
                told = run(MPIEXEC, "--check", "-n", ranks, program(name), case, env=env).stderr
                self.assertRegex(told, rf"{name}\.c:\d+: warning: {call} is outside the standard: .*{text}")

    def test_local_calls(self):
        self.assert_told("local_calls", 1, LOCAL_CALLS)

    def test_collectives(self):
        self.assert_told("collectives", 3, COLLECTIVES)

    def test_arguments_that_do_not_count_are_no_finding(self):
        self.assertEqual(run(MPIEXEC, "--check", "-n", 3, program("collectives"), "ignored_types").stderr, "")

    def test_more_room_than_is_sent_ends_a_checked_job(self):
        result = run(MPIEXEC, "--check", "-n", 3, program("collectives"), "more_room", check=False)
        self.assertIn("MPI_Gather sends 1 MPI_INT for each rank, but receives 2 MPI_INT", result.stderr)

    def test_each_place_is_told_once(self):
        told = run(MPIEXEC, "--check", "-n", 1, program("local_calls"), "null_type").stderr
        self.assertEqual(told.count("MPI_Isend"), 1)
