"""Fails if the tests that ran in a build with -DTERN_CENSUS=ON left out a function: census.py BUILD"""

import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
sys.path.append(str(SOURCE / "tools"))

from generator.tables import read_tables  # noqa: E402

called = set(Path(sys.argv[1], "census.txt").read_text().split())
tables = read_tables(SOURCE / "api")
libraries = Path(sys.argv[1], "lib").glob("libmpi*.so")
exported = set(subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True).split())
names = [name for table in tables for function in table.functions for name, _ in function.forms]
names = [name for name in names if name in exported]  # a few forms belong to one ABI
left_out = [name for name in names if name not in called]
if left_out:
    sys.exit(f"No test calls these {len(left_out)} functions with valid arguments:\n" + "\n".join(left_out))
print(f"The tests call all {len(names)} functions.")
