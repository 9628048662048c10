"""package.py BUILD FOLDER: writes a .deb, a wheel and a source archive of a finished build into FOLDER."""

import shutil
import sys
from pathlib import Path

from packager.archive import write_archive
from packager.debian import write_deb
from packager.wheel import write_wheel


def main() -> None:
    if len(sys.argv) != 3 or not (Path(sys.argv[1]) / "CMakeCache.txt").exists():
        sys.exit(__doc__)
    build, folder = Path(sys.argv[1]), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    print(write_archive(folder))
    print(write_wheel(build, folder))
    if shutil.which("dpkg-deb"):
        print(write_deb(build, folder))
    else:
        print("There is no dpkg-deb, so no .deb is made.", file=sys.stderr)


if __name__ == "__main__":
    main()
