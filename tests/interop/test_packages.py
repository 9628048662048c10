"""The .deb, the wheel and the source archive, each used away from the checkout by a user who is not root."""

import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

import cluster
import packages
from harness import PREFIX, SOURCE, run

PYTHON = "/usr/bin/python3"  # the one that runs the tests may be closed to other users
MPI4PY = packages.wheels(PYTHON, "mpi4py==4.1.*")
DEBIANS_MPIS = packages.debs("mpich", "libmpich-dev", "libmpich12", "openmpi-bin", "openmpi-common")
cluster.isolate(__name__)

NOBODY = 65534
BUILD_SECONDS = 1500
SAMPLES = ["api/hello.c", "fortran/hello.f90", "interop/python_job.py"]


class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.made = Path(folder.name).resolve()
        run(sys.executable, "-B", SOURCE / "tools/package.py", PREFIX, cls.made)
        shutil.copytree(MPI4PY, cls.made / "mpi4py")
        for sample in SAMPLES:
            shutil.copy(SOURCE / "tests" / sample, cls.made)
        run("chmod", "-R", "a+rX", cls.made)
        for folder in PREFIX, SOURCE:  # nothing may lean on these
            if folder.exists():
                run("mount", "-t", "tmpfs", "hidden", folder)

    def setUp(self):
        self.home = Path(tempfile.mkdtemp(dir=self.made))
        os.chown(self.home, NOBODY, NOBODY)

    def as_user(self, *command, env=None, **options):
        plain = {
            "HOME": self.home,
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "PYTHONPATH": None,
            "LD_LIBRARY_PATH": None,
        }
        env = {**plain, **(env or {})}
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        return run(*command, env=env, **{"cwd": self.home, **identity, **options}).stdout

    def package(self, pattern):
        (path,) = self.made.glob(pattern)
        return path

    def check_c(self, mpicc, mpiexec, library):
        self.as_user(mpicc, self.made / "hello.c", "-o", "hello", "-ldl")
        for flags in [], ["--inject"]:
            lines = self.as_user(mpiexec, *flags, "-n", 2, "./hello").splitlines()
            self.assertEqual(lines, [f"hello from one of 2 on {library}"] * 2)

    def check_install(self, prefix):
        commands = prefix / "bin"
        self.check_c(commands / "mpicc", commands / "mpiexec", prefix / "lib/libmpi.so.12")
        self.check_c(commands / "mpic++_abi", commands / "mpirun", prefix / "lib/libmpi_abi.so.1")
        for wrapper in "mpif90", "mpifort_abi":
            self.as_user(commands / wrapper, self.made / "hello.f90", "-o", "hello")
            self.assertEqual(self.as_user(commands / "mpiexec", "-n", 2, "./hello").count("one of 2"), 2)
        self.assertIn("This is Tern", self.as_user(commands / "mpichversion"))
        for page, words in ("mpirun", "run an MPI program"), ("MPI_Send_c", "MPI_Count"):
            self.assertIn(
                words, self.as_user("man", page, env={"PATH": f"{commands}:/usr/bin", "MANPATH": None})
            )

    def new_environment(self, *requirements):
        environment = self.home / "venv"
        self.as_user(PYTHON, "-m", "venv", environment)
        sources = ["--no-index", "--find-links", self.made / "mpi4py"]
        self.as_user(
            environment / "bin/pip", "install", *sources, "mpi4py", *requirements, timeout=BUILD_SECONDS
        )
        return environment

    def check_mpi4py(self, environment):
        job = [environment / "bin/python", self.made / "python_job.py"]
        for ranks in 2, 4:
            output = self.as_user(environment / "bin/mpiexec", "-n", ranks, *job, f"file{ranks}")
            self.assertEqual(output, "5050\n")

    def unpacked_archive(self):
        self.as_user("tar", "xf", self.package("*.tar.gz"))
        (source,) = self.home.glob("tern*")
        return source

    def test_wheel(self):
        environment = self.new_environment(self.package("*.whl"))
        self.check_mpi4py(environment)
        self.check_install(environment)
        self.as_user(environment / "bin/pip", "uninstall", "--yes", "tern-mpi")
        self.assertEqual([*environment.glob("lib/lib*"), *environment.glob("bin/mpi*")], [])

    def test_the_wheels_other_names_give_one_library(self):
        self.as_user(PYTHON, "-m", "zipfile", "--extract", self.package("*.whl"), ".")
        (folder,) = self.home.glob("*.data/data/lib")
        script = (
            "import ctypes, sys\n"
            "for name in sys.argv[1:]:\n"
            "    print(ctypes.cast(ctypes.CDLL(name).MPI_Get_version, ctypes.c_void_p).value)"
        )
        names = ["libmpich.so.12", "libmpichfort.so.12", "libmpicxx.so.12", "libmpi.so.12"]
        addresses = self.as_user(PYTHON, "-c", script, *[folder / name for name in names]).split()
        self.assertEqual(addresses, addresses[:1] * len(names))

    def test_pip_install_from_git(self):
        source = self.unpacked_archive()
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in ["init"], ["add", "."], ["commit", "-m", "Start"]:
            self.as_user(*git, *command)
        environment = self.new_environment(f"git+file://{source}")
        shutil.rmtree(source)
        self.check_mpi4py(environment)
        self.check_install(environment)

    def test_source_archive(self):
        """Unoptimized and for one ABI, since the test above builds the same files in full."""
        source, prefix = self.unpacked_archive(), self.home / "installed"
        flags = "CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None -DTERN_ABIS=mpich -DTERN_FORTRAN=OFF"
        self.as_user(
            "make", "-C", source, "demo", "install", f"PREFIX={prefix}", flags, timeout=BUILD_SECONDS
        )
        shutil.rmtree(source)
        self.check_c(prefix / "bin/mpicc", prefix / "bin/mpiexec", prefix / "lib/libmpi.so.12")

    def lay_scratch_over_the_system(self):
        for folder in "/usr", "/etc", "/var":
            upper, work = Path(f"/run/upper{folder}"), Path(f"/run/work{folder}")
            upper.mkdir(parents=True)
            work.mkdir(parents=True)
            run(
                "mount",
                "-t",
                "overlay",
                "overlay",
                f"-olowerdir={folder},upperdir={upper},workdir={work}",
                folder,
            )
            self.addCleanup(run, "umount", "--lazy", folder)

    def test_deb_alone_and_beside_debians_mpis(self):
        self.lay_scratch_over_the_system()
        library, had_an_mpi = "/usr/lib/tern/lib/libmpi.so.12", Path("/usr/bin/mpicc").exists()
        run("dpkg", "--install", "--no-triggers", self.package("*.deb"))
        self.check_install(Path("/usr/lib/tern"))
        if not had_an_mpi:
            self.check_c("/usr/bin/mpicc", "/usr/bin/mpiexec", library)

        run("dpkg", "--install", "--no-triggers", "--force-depends", *DEBIANS_MPIS.glob("*.deb"))
        self.assertEqual(os.readlink("/etc/alternatives/mpi"), "/usr/bin/mpicc.openmpi")
        self.check_c("mpicc.tern", "mpiexec.tern", library)

        run("dpkg", "--purge", "--no-triggers", "tern-mpi")
        self.assertEqual([*Path("/usr/lib").glob("tern"), *Path("/usr/bin").glob("*.tern")], [])
        self.assertNotIn("tern", run("update-alternatives", "--list", "mpi").stdout)
