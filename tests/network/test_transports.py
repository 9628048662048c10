"""The promises of every transport, and a sample of the other tests over each."""

import os

from networks import APART, TRANSPORTS, NetworkTest, isolate, needs

from harness import ABIS, PREFIX, SUFFIXES, program
from launching import mpiexec

isolate()


def other_test(name):
    return PREFIX / "tests" / (name + SUFFIXES[ABIS[-1]])


class Promises:
    def run_quietly(self, *words, **env):
        self.assertEqual(mpiexec(*words, env={**APART, **self.transport, **env}).stderr, "")

    def test_two_ranks(self):
        self.run_quietly(
            *self.pair,
            "sizes_cross",
            "data_takes_the_chosen_way",
            "bursts_leave_while_the_sender_is_away",
            "a_finished_send_has_let_go_of_its_buffer",
            "a_wait_sleeps",
            "signals_stay_the_programs",
            "an_exit_loses_nothing",
        )
        self.assertEqual(os.listdir("/dev/shm"), [])

    def test_windows(self):
        self.run_quietly("-n", 2, other_test("rma/calls"))

    def test_a_stopped_peer_is_not_waited_for(self):
        self.run_quietly(*self.pair, "a_stopped_peer_is_not_waited_for")

    def test_channels_that_are_hung_up_leave_nothing_open(self):
        self.run_quietly("-n", 2, program("parting"))

    def test_random_traffic_in_a_mixed_layout(self):
        words = ["-n", 4, other_test("p2p/random"), 1, 6]
        self.run_quietly(*words, TERN_NO_LOCAL=0, TERN_PRETEND_NODES=2, TERN_SPIN_MICROSECONDS=0)


class Tcp(Promises, NetworkTest):
    transport = TRANSPORTS["tcp"]

    def test_send_modes_when_every_message_waits_for_its_receive(self):
        self.run_quietly("-n", 3, other_test("p2p/random"), 2, 6, MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD=0)

    def test_threads(self):
        self.run_quietly("-n", 2, other_test("threads/concurrent"))
        self.run_quietly("-n", 2, other_test("threads/lanes"))

    def test_sessions_that_start_again(self):
        kinds = ["-memory-alloc-kinds", "mpi:alloc_mem,cuda:nothing"]
        self.run_quietly(*kinds, "-n", 4, other_test("objects/sessions"))

    def test_one_node_opens_no_socket_and_loads_no_library(self):
        self.run_quietly(*self.pair, "one_node_has_no_network", TERN_NO_LOCAL=0, TERN_TRANSPORT="ofi")


@needs("ofi")
class OfiOverTcp(Promises, NetworkTest):
    transport = TRANSPORTS["ofi"]


@needs("ofi")
class OfiOverSharedMemory(Promises, NetworkTest):
    transport = TRANSPORTS["ofi_shm"]


@needs("ucx")
class Ucx(Promises, NetworkTest):
    transport = TRANSPORTS["ucx"]
