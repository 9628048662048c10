"""Tern's threads and its thread-local data, where the program or the shell leaves little room."""

import resource
import unittest

from harness import ABIS, MPIEXEC, PREFIX, PROGRAMS, SANITIZE, SUFFIXES, program, run

APART = {"TERN_NO_LOCAL": 1, "TERN_INTERFACE": "lo"}


class Limits(unittest.TestCase):
    def test_threads_start_beside_large_thread_local_data(self):
        hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
        for kibibytes in [256] + ["unlimited"] * (hard == resource.RLIM_INFINITY):
            script = f'ulimit -s {kibibytes} && exec "$@"'
            command = ["sh", "-c", script, "sh", program("tour_with_tls"), "plain"]
            run(MPIEXEC, "-n", 2, *command, env={**APART, "TERN_ASYNC_PROGRESS": 1}, cwd=PROGRAMS)

    @unittest.skipIf(SANITIZE, "a sanitizer's own library needs static TLS")
    def test_the_libraries_load_when_static_tls_is_used_up(self):
        for abi in ABIS:
            fortran = (PREFIX / "lib").glob(f"libmpifort{SUFFIXES[abi]}.so")
            plugin = PROGRAMS / f"libthreaded{SUFFIXES[abi]}.so"
            run(MPIEXEC, "-n", 2, PROGRAMS / "late_loader", PROGRAMS / "libfiller.so", *fortran, plugin)

    def test_no_library_asks_for_static_tls(self):
        for library in {path.resolve() for path in (PREFIX / "lib").glob("lib*.so")}:
            self.assertNotIn("STATIC_TLS", run("readelf", "-d", library).stdout, library)
