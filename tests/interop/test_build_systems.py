"""Projects in C, C++ and Fortran find an install with CMake, Meson, autoconf and pkg-config."""

import os
import shlex
import shutil
import tempfile
import unittest
from pathlib import Path

import packages
from harness import PREFIX, SOURCE, run

SOURCES = {"c": "hello.c", "cxx": "hello.cpp", "fortran": "hello.f90"}
CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(Consumer C CXX Fortran)
find_package(MPI 5.0 REQUIRED)
if(NOT MPI_Fortran_HAVE_F77_HEADER OR NOT MPI_Fortran_HAVE_F90_MODULE OR NOT MPI_Fortran_HAVE_F08_MODULE)
    message(FATAL_ERROR "a Fortran binding is missing")
endif()
link_libraries(${CMAKE_DL_LIBS})
add_executable(c hello.c)
add_executable(cxx hello.cpp)
add_executable(fortran hello.f90)
target_link_libraries(c MPI::MPI_C)
target_link_libraries(cxx MPI::MPI_CXX)
target_link_libraries(fortran MPI::MPI_Fortran)
"""
MESON = """
project('consumer', 'c', 'cpp', 'fortran')
foreach each : [['c', 'c', 'hello.c'], ['cxx', 'cpp', 'hello.cpp'], ['fortran', 'fortran', 'hello.f90']]
  executable(each[0], each[2], dependencies: dependency('mpi', language: each[1]), link_args: '-ldl')
endforeach
"""
AUTOCONF = """
AC_INIT([consumer], [1])
m4_include([ax_mpi.m4])
AC_PROG_CC
AC_PROG_CXX
AC_PROG_FC
AC_LANG([C])
AX_MPI([], [AC_MSG_ERROR([no MPI for C])])
AC_LANG([C++])
AX_MPI([], [AC_MSG_ERROR([no MPI for C++])])
AC_LANG([Fortran])
AX_MPI([], [AC_MSG_ERROR([no MPI for Fortran])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
MAKEFILE = """
all:
\t@MPICC@ ../hello.c -o c @MPILIBS@ -ldl
\t@MPICXX@ ../hello.cpp -o cxx @MPILIBS@ -ldl
\t@MPIFC@ ../hello.f90 -o fortran @MPILIBS@
"""


class BuildSystems(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.prefix, self.build = self.folder / "tern", self.folder / "build"
        self.build.mkdir()
        run("cmake", "--install", PREFIX, "--prefix", self.prefix)
        for language, name in SOURCES.items():
            sample = "fortran/hello.f90" if language == "fortran" else "api/hello.c"
            shutil.copy(SOURCE / "tests" / sample, self.folder / name)

    def run_here(self, *command, **env):
        env = {"PATH": f"{self.prefix}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": None, **env}
        return run(*command, cwd=self.build, env=env, timeout=600).stdout

    def check_programs(self):
        for name in SOURCES:
            self.assertIn(f"=> {self.prefix}/lib/", self.run_here("ldd", name))
            self.assertEqual(self.run_here("mpiexec", "-n", 2, f"./{name}").count("one of 2"), 2)

    def test_cmake(self):
        (self.folder / "CMakeLists.txt").write_text(CMAKE)
        self.run_here("cmake", "..")
        self.run_here("cmake", "--build", ".")
        self.check_programs()

    def test_meson(self):
        (self.folder / "meson.build").write_text(MESON)
        tools = packages.conda("meson>=1.6", "ninja") / "bin"
        self.run_here(tools / "meson", "setup", "..", NINJA=tools / "ninja", PKG_CONFIG_LIBDIR=self.build)
        self.run_here(tools / "ninja")
        self.check_programs()

    def test_autoconf(self):
        (self.folder / "configure.ac").write_text(AUTOCONF)
        (self.folder / "Makefile.in").write_text(MAKEFILE)
        shutil.copy(packages.debian("autoconf-archive") / "usr/share/aclocal/ax_mpi.m4", self.folder)
        run("autoconf", cwd=self.folder)
        self.run_here("../configure")
        self.run_here("make")
        self.check_programs()

    def test_pkg_config(self):
        for names in ["mpi-c", "mpi-cxx", "mpi-fort"], ["mpi_abi", "mpi_abi", "mpi_abi-fort"]:
            for (program, source), compiler, name in zip(SOURCES.items(), ["cc", "c++", "gfortran"], names):
                query = ["pkg-config", "--cflags", "--libs", name]
                flags = self.run_here(*query, PKG_CONFIG_PATH=self.prefix / "lib/pkgconfig")
                self.run_here(compiler, f"../{source}", "-o", program, *shlex.split(flags), "-ldl")
            self.check_programs()
