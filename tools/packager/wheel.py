"""The wheel. It holds no Python: its files go to bin, include, lib and share of the environment, where mpi4py
looks for an MPI."""

import base64
import hashlib
import os
import re
import shlex
import stat
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from .project import PYTHON_STEM, SOURCE, files_under, install, python_metadata, run

TAG = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
INFO_FOLDER = f"{PYTHON_STEM}.dist-info"
INFO_TIME = (1980, 1, 1, 0, 0, 0)


def replace_link(link: Path, target: Path) -> None:
    """A wheel cannot hold links, and a copy of a library could become a second MPI in a process."""
    link.unlink()
    if link.parent.name.startswith("man"):
        link.write_text(f".so {target.parent.name}/{target.name}\n")
    elif link.parent.name == "bin":
        link.write_bytes(target.read_bytes())
        link.chmod(0o755)
    elif link.suffix == ".so":
        link.write_text(f"INPUT({target.name})\n")  # for the linker
    else:
        flags = f"-Wl,-soname,{link.name},--enable-new-dtags,-rpath,$ORIGIN,--no-as-needed"
        run(*shlex.split(os.environ.get("CC") or "cc"), "-shared", "-nostdlib", flags, target, "-o", link)


def info_files() -> dict[str, bytes]:
    description = f"Wheel-Version: 1.0\nGenerator: tern\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    return {
        "METADATA": python_metadata().encode(),
        "WHEEL": description.encode(),
        "LICENSE": (SOURCE / "LICENSE").read_bytes(),
    }


def add(wheel: zipfile.ZipFile, name: str, content: bytes, is_program: bool = False) -> str:
    """Returns the file's line of RECORD."""
    entry = zipfile.ZipInfo(name, INFO_TIME)
    entry.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
    wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(build: Path, folder: Path) -> Path:
    path = folder / f"{PYTHON_STEM}-{TAG}.whl"
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(path, "w") as wheel:
        prefix, record = Path(scratch), ""
        install(build, prefix)
        links = {file: file.resolve() for file in files_under(prefix) if file.is_symlink()}
        for link, target in links.items():
            replace_link(link, target)
        for file in files_under(prefix):
            name = f"{PYTHON_STEM}.data/data/{file.relative_to(prefix)}"
            record += add(wheel, name, file.read_bytes(), os.access(file, os.X_OK))
        for name, content in info_files().items():
            record += add(wheel, f"{INFO_FOLDER}/{name}", content)
        add(wheel, f"{INFO_FOLDER}/RECORD", f"{record}{INFO_FOLDER}/RECORD,,\n".encode())
    return path
