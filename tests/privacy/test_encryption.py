"""Two hosts in network namespaces, whose link runs through the test."""

import contextlib
import select
import socket
import subprocess
import sys
import threading

from network.networks import isolate

from harness import ABIS, MPIEXEC, PREFIX, SUFFIXES, program, run
from launching import PATIENCE, LaunchTest, mpiexec, started

isolate()

TALK, TEXT = program("talk"), b"private!private!"
PAIR = PREFIX / "tests" / "network" / ("pair" + SUFFIXES[ABIS[0]])
CONTACT = b"tcp/192.0.2."  # leaders send it beside their job's secret
DISPUTE = "only one of the two sides has TERN_ENCRYPT=0"
SOL_PACKET, PACKET_VNET_HDR, ETH_P_ALL = 263, 15, 3
JOINER = """
import os, socket, sys
if sys.argv[2] == "listen":
    listener = socket.create_server(("192.0.2.1", 0))
    print(listener.getsockname()[1], flush=True)
    end = listener.accept()[0]
else:
    end = socket.create_connection(("192.0.2.1", int(sys.argv[2])))
end.set_inheritable(True)
os.execv(sys.argv[1], [sys.argv[1], "join", str(end.fileno())])
"""


class Encryption(LaunchTest):
    def setUp(self):
        super().setUp()
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.frames, self.alters = [], False
        self.enter, taps = zip(*(self.make_host(number) for number in (1, 2)))
        stop, stopper = map(self.stack.enter_context, socket.socketpair())
        relay = threading.Thread(target=self.relay, args=(taps, stop))
        relay.start()
        self.stack.callback(relay.join)
        self.stack.callback(stopper.close)

    def make_host(self, number):
        holder = self.stack.enter_context(
            started("sh", "-c", "echo $$; read end", command=["unshare", "--net"])
        )
        pid = int(holder.stdout.readline())
        enter = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        outside = f"link add tap{pid} type veth peer name wire netns {pid}\nlink set tap{pid} up"
        inside = f"link set lo up\naddr add 192.0.2.{number}/24 dev wire\nlink set wire up"
        run("ip", "-batch", "-", input=outside)
        run(*enter, "ip", "-batch", "-", input=inside)
        tap = self.stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        tap.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)  # so that checksums stay left to the device
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 23)
        tap.bind((f"tap{pid}", ETH_P_ALL))
        return enter, tap

    def relay(self, taps, stop):
        while stop not in (ready := select.select([*taps, stop], [], [])[0]):
            for tap in ready:
                frame = bytearray(tap.recv(1 << 17))
                if self.alters and len(frame) > 4000:
                    frame[2000] ^= 1
                    self.alters = False
                self.frames.append(frame)
                taps[tap is taps[0]].send(frame)

    def has_seen(self, text):
        return any(text in frame for frame in self.frames)

    def job(self, *command, second=(), **env):
        ranks = [["-wdir", self.folder, "-n", 1, *enter] for enter in self.enter]
        words = ["-launcher", "fork", "-hosts", "a,b", *ranks[0], *command, ":", *ranks[1], *second, *command]
        return mpiexec(*words, env={"TERN_TRANSPORT": "tcp", **env}, check=False)

    def meet(self, first, second, hosts=(0, 1), encrypt=("1", "1")):
        """Runs two jobs, and gives the second the first's first line. Returns the status and text of each."""

        def start(index, words):
            env = {"TERN_TRANSPORT": "tcp", "TERN_ENCRYPT": encrypt[index]}
            command = self.enter[hosts[index]]
            return self.stack.enter_context(
                started(*words, command=command, env=env, stderr=subprocess.STDOUT)
            )

        jobs = [start(0, first)]
        jobs.append(start(1, [*second, jobs[0].stdout.readline().decode().strip()]))
        texts = [job.communicate(timeout=PATIENCE)[0].decode() for job in jobs]
        return [(job.returncode, text) for job, text in zip(jobs, texts)]

    def by_port(self, **options):
        return self.meet([TALK, "accept"], [TALK, "connect"], **options)

    def assert_stops(self, result, pattern):
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stderr, pattern)

    def test_the_link_shows_a_payload_only_if_encryption_is_off(self):
        result = self.job(TALK)
        self.assertEqual((result.returncode, result.stdout), (0, "loaded\n" * 2), result.stderr)
        self.assertGreater(sum(map(len, self.frames)), 2 << 20)
        self.assertFalse(self.has_seen(TEXT))
        result = self.job(TALK, TERN_ENCRYPT="0")
        self.assertEqual((result.returncode, result.stdout), (0, "unloaded\n" * 2), result.stderr)
        self.assertTrue(self.has_seen(TEXT))

    def test_an_altered_byte_ends_the_job(self):
        self.alters = True
        self.assert_stops(self.job(TALK), r"data from 192.0.2.\d:\d+ was altered on its way")

    def test_ranks_that_disagree(self):
        self.assert_stops(self.job(TALK, second=["env", "TERN_ENCRYPT=0"]), DISPUTE)
        self.assert_stops(self.job(TALK, second=["env", "TERN_ENCRYPT=1"], TERN_ENCRYPT="0"), DISPUTE)
        self.assertFalse(self.has_seen(TEXT))

    def test_a_host_without_openssl(self):
        self.write("libssl.so.3", "")
        result = self.job(TALK, second=["env", f"LD_LIBRARY_PATH={self.folder}"])
        self.assert_stops(result, "cannot encrypt .*libssl.so.3.*TERN_ENCRYPT=0")

    def test_ports(self):
        self.assertEqual(self.by_port(), [(0, "loaded\n")] * 2)
        self.assertFalse(self.has_seen(TEXT) or self.has_seen(CONTACT))
        self.assertEqual(self.by_port(encrypt="00"), [(0, "unloaded\n")] * 2)
        self.assertTrue(self.has_seen(TEXT) and self.has_seen(CONTACT))

    def test_a_port_and_a_client_that_disagree(self):
        for status, text in self.by_port(encrypt="01") + self.by_port(encrypt="10"):
            self.assertNotEqual(status, 0)
            self.assertIn(DISPUTE, text)
        self.assertFalse(self.has_seen(CONTACT))

    def test_join(self):
        joiner = [sys.executable, "-c", JOINER, TALK]
        self.assertEqual(self.meet([*joiner, "listen"], joiner), [(0, "loaded\n")] * 2)
        self.assertFalse(self.has_seen(TEXT) or self.has_seen(CONTACT))

    def test_one_host_loads_no_openssl(self):
        self.assertEqual(self.by_port(hosts=(0, 0)), [(0, "unloaded\n")] * 2)
        for flags in ([], ["-iface", "wire"]):
            result = run(*self.enter[0], MPIEXEC, *flags, "-n", 2, TALK, env={"TERN_NO_LOCAL": "1"})
            self.assertEqual(result.stdout, "unloaded\n" * 2)

    def test_sends_and_ends_keep_their_promises(self):
        for cases in (
            ["bursts_leave_while_the_sender_is_away", "a_finished_send_has_let_go_of_its_buffer"],
            ["an_exit_loses_nothing"],
        ):
            result = self.job(PAIR, *cases)
            self.assertEqual((result.returncode, result.stderr), (0, ""))
