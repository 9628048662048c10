"""Writing generated files."""

from pathlib import Path


def write_if_changed(path: Path, text: str) -> None:
    """Keeps the time stamp of a file that is current, so that nothing made from it is rebuilt."""
    if path.exists() and path.read_text(encoding="utf-8") == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
