"""Makes matplotlib's SVG fit to stand in a page beside others."""

import re
import unicodedata
from xml.etree import ElementTree

from rlboard.figures.figure import Figure

_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"
_FONTS = "font-family: 'DejaVu Sans', Verdana, Arial, sans-serif"
"""The text is measured in the first. The others are no wider."""
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Text on one line, with a replacement mark for what XML cannot hold or would turn the line around."""

    def is_printable(character: str) -> bool:
        is_control = unicodedata.category(character) in ("Cc", "Cs") or character in "\ufffe\uffff"
        return not is_control and unicodedata.bidirectional(character) not in _REORDERING

    return "".join(character if is_printable(character) else "\ufffd" for character in " ".join(text.split()))


def _rewrite(element: ElementTree.Element, id_prefix: str) -> None:
    """Prefix the ids that are referred to and drop the rest, and leave out what HTML does not need."""
    element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
    own_id = element.attrib.pop("id", None)
    if own_id and element.tag != "g":
        element.set("id", f"{id_prefix}-{own_id}")
    if target := element.attrib.pop(f"{{{_XLINK}}}href", None):
        element.set("xlink:href", f"#{id_prefix}-{target[1:]}")
    if clip := element.get("clip-path"):
        element.set("clip-path", clip.replace("url(#", f"url(#{id_prefix}-"))
    if outline := element.get("d"):
        # A hundredth of a point is finer than any printer.
        element.set("d", " ".join(re.sub(r"(\.\d\d)\d+", r"\1", outline).split()))
    if element.tag == "text":
        element.set("style", re.sub(r"font-family: [^;]*", _FONTS, element.get("style", "")))
    else:
        element.text = None
    element.tail = None


def finish_svg(drawn: bytes, figure: Figure, id_prefix: str) -> str:
    """Give the drawing a title, a description and ids of its own, and take out its style sheet."""
    root = ElementTree.fromstring(drawn)
    for child in list(root):
        # In a page, its rule for `*` would apply to every element.
        if child.find(f"{{{_SVG}}}style") is not None or child.tag == f"{{{_SVG}}}metadata":
            root.remove(child)
    for element in root.iter():
        _rewrite(element, id_prefix)
    texts = {"desc": " ".join([*figure.notes, *figure.warnings]), "title": figure.title}
    for tag, text in texts.items():
        root.insert(0, ElementTree.Element(tag, id=f"{id_prefix}-{tag}"))
        root[0].text = printable(text)
    root.attrib |= {
        "xmlns": _SVG,
        "xmlns:xlink": _XLINK,
        "role": "img",
        "aria-labelledby": f"{id_prefix}-title",
        "aria-describedby": f"{id_prefix}-desc",
        "stroke-linejoin": "round",
    }
    return ElementTree.tostring(root, encoding="unicode")
