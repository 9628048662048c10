"""The manual is whole: its links lead somewhere, its index has every page, and each command has a page."""

import re
import unittest

from harness import PREFIX, SOURCE

INDEXES = [SOURCE / "README.md", SOURCE / "docs/README.md"]
PAGES = sorted(set((SOURCE / "docs").glob("*.md")) - set(INDEXES))


def links(page):
    """Each as the file and the heading that it leads to."""
    for target in re.findall(r"\]\((?!https?:)(\S+?)\)", page.read_text(encoding="utf-8")):
        name, _, heading = target.partition("#")
        yield (page.parent / name).resolve() if name else page, heading


def headings(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


class Manual(unittest.TestCase):
    def test_links(self):
        for page in INDEXES + PAGES:
            for path, heading in links(page):
                found = path.exists() and (not heading or heading in headings(path))
                self.assertTrue(found, f"{page.name} links to {path.name}#{heading}")

    def test_the_indexes_have_every_page(self):
        for index in INDEXES:
            self.assertEqual(set(PAGES) - {path for path, _ in links(index)}, set(), index)

    def test_each_command_has_a_manual_page(self):
        for command in (PREFIX / "bin").iterdir():
            self.assertIn(".SH NAME", (PREFIX / "share/man/man1" / f"{command.name}.1").read_text())
