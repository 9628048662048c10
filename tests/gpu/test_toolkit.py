"""Holds what Tern declares of the driver, and its kernels, against NVIDIA's toolkit where there is one."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from harness import PROGRAMS, SOURCE, run

CC = os.environ.get("CC", "cc")
FOLDERS = ["/usr/local/cuda/include", "/usr/local/include", "/usr/include"]
HEADER = next((path for folder in FOLDERS if (path := Path(folder) / "cuda.h").exists()), None)
PTXAS = shutil.which("ptxas")


def preprocess(text, *flags):
    return run(CC, "-E", "-P", *flags, "-", input=text).stdout


def parameters(text):
    """The declarations in a list of parameters. One of a function pointer counts as any pointer."""
    return re.sub(r"\(\*(\w+)\)\([^()]*\)", r"*\1", text).split(",")


class Toolkit(unittest.TestCase):
    @unittest.skipUnless(HEADER, "needs cuda.h")
    def test_the_declarations_are_those_of_cuda_h(self):
        theirs = preprocess(f'#include "{HEADER}"')
        ours = preprocess(
            f'#include "{SOURCE}/tests/gpu/driver.h"\n#define F(n, ...) @n(__VA_ARGS__)\nTEST_FUNCTIONS(F)'
        )
        functions = re.findall(r"@(\w+)\((.*?)\)\s*(?=@|$)", ours)
        constants = re.findall(r"\b(CU(?:DA)?_\w+) = (\d+)", ours)
        self.assertGreater(min(len(functions), len(constants)), 15)
        claims = [f"{name} == {value}" for name, value in constants]
        for name, own in functions:
            real = re.search(rf"\bCUresult {name}\((.*?)\);", theirs, re.DOTALL)
            self.assertTrue(real, f"cuda.h does not declare {name}")
            self.assertEqual(len(parameters(own)), len(parameters(real[1])), name)
            for mine, other in zip(parameters(own), parameters(real[1])):
                claims.append(
                    f"sizeof(struct {{ {mine}; }}) == sizeof(struct {{ {' '.join(other.split())}; }})"
                )
        types = "typedef unsigned long long cuda_address; struct cuda_handle { char reserved[64]; };"
        source = "\n".join([f'#include "{HEADER}"', types, *(f'_Static_assert({c}, "{c}");' for c in claims)])
        run(CC, "-fsyntax-only", "-x", "c", "-", input=source)

    @unittest.skipUnless(PTXAS, "needs ptxas")
    def test_every_kernel_compiles_for_an_old_and_a_new_device(self):
        opening = ".visible .entry run"
        modules = run(PROGRAMS / "kernels").stdout.split("\f")
        entries = [
            text[text.index(opening) :].replace("run(", f"run{i}(", 1) for i, text in enumerate(modules[:-1])
        ]
        known = sorted({int(number) for number in re.findall(r"'sm_(\d+)'", run(PTXAS, "--help").stdout)})
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "kernels.ptx"
            source.write_text(modules[0][: modules[0].index(opening)] + "".join(entries))
            for number in (next(number for number in known if number >= 50), known[-1]):
                result = run(PTXAS, f"-arch=sm_{number}", "-O0", source, "-o", os.devnull)
                self.assertEqual(result.stderr, "")
