"""The README and the pages under docs/, taken apart."""

import re
from typing import NamedTuple

from harness import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)


class Example(NamedTuple):
    page: str
    language: str
    text: str

    @property
    def file_name(self):
        """An example that is a file names it in a comment on its first line."""
        return (named := re.match(r"# (\S+\.\w+)\n", self.text)) and named[1]


def examples(language=None):
    """Each command of a shell block is an example of its own."""
    for name, path in PAGES.items():
        for kind, text in _FENCED.findall(path.read_text()):
            if kind and language in (None, kind):
                parts = text.replace("\\\n", "").splitlines() if kind == "sh" else [text]
                yield from (Example(name, kind, part) for part in parts if part.strip())


def prose(page):
    return _FENCED.sub("", PAGES[page].read_text())


def quoted(page):
    """What stands between backticks."""
    return [each.replace("\\|", "|") for each in re.findall(r"`([^`]+)`", prose(page))]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", _FENCED.sub("", path.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
