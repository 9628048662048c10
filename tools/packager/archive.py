"""The source archive. With its PKG-INFO, pip takes it too."""

import io
import tarfile
from pathlib import Path

from .project import PYTHON_STEM, SOURCE, python_metadata, run

LISTING = "MANIFEST"  # an unpacked archive has no git to ask


def source_files() -> list[str]:
    if (SOURCE / LISTING).exists():
        return (SOURCE / LISTING).read_text().splitlines()
    tracked = run("git", "-C", SOURCE, "ls-files", "-z").split("\0")
    return [name for name in tracked if (SOURCE / name).is_file()]


def add(archive: tarfile.TarFile, name: str, content: bytes, model: Path) -> None:
    entry = tarfile.TarInfo(f"{PYTHON_STEM}/{name}")
    entry.size = len(content)
    entry.mode = 0o755 if model.stat().st_mode & 0o100 else 0o644
    entry.mtime = int(model.stat().st_mtime)
    archive.addfile(entry, io.BytesIO(content))


def write_archive(folder: Path) -> Path:
    path, names = folder / f"{PYTHON_STEM}.tar.gz", source_files()
    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            add(archive, name, (SOURCE / name).read_bytes(), SOURCE / name)
        add(archive, LISTING, "".join(f"{name}\n" for name in names).encode(), SOURCE / "README.md")
        add(archive, "PKG-INFO", python_metadata().encode(), SOURCE / "README.md")
    return path
