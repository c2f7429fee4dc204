"""Any text as LaTeX that pdflatex sets with no packages, in any font encoding.

pylatexenc is not used, since many of its macros need a package or an encoding that a paper may not load.
"""

import re
import unicodedata

from rlboard.tables.table import visible

# The Greek letters that LaTeX has macros for. Unicode has the same names for them, but for its "lamda".
_GREEK = re.findall(
    r"\w+",
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
)


def _greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_MATH = {
    **{_greek_letter(name): f"\\{name}" for name in _GREEK},
    "\N{MICRO SIGN}": r"\mu",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": r"\varsigma",
    "\N{GREEK SMALL LETTER OMICRON}": "o",
    "\N{MINUS SIGN}": "-",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "$": r"\$",
    "±": r"\pm",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∞": r"\infty",
    "→": r"\rightarrow",
    "·": r"\cdot",
    "°": r"^\circ",
    "²": "^2",
    "³": "^3",
}
_MACROS = {
    **{char: f"\\{char}" for char in "&%#_{}"},
    # After the end of a row, these would be read as its options.
    **{char: f"{{{char}}}" for char in "[]*"},
    # The default text font has other glyphs in their places.
    **{char: rf"\texttt{{\char{ord(char)}}}" for char in '~^"`'},
    **{char: rf"\ensuremath{{{macro}}}" for char, macro in _MATH.items()},
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{LEFT SINGLE QUOTATION MARK}": r"\textquoteleft{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": r"\textquoteright{}",
    "“": r"\textquotedblleft{}",
    "”": r"\textquotedblright{}",
    "…": r"\dots{}",
    **{
        char: f"\\{name}{{}}"
        for char, name in zip("ßæÆøØłŁ", ["ss", "ae", "AE", "o", "O", "l", "L"], strict=True)
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_LONGEST_UNBROKEN = 12
_BREAKS_AFTER = "_/=,:-"


def _known(char: str) -> str | None:
    if char in _MACROS:
        return _MACROS[char]
    if char.isascii():
        return char
    decomposed = unicodedata.normalize("NFD", char)
    letter, mark = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return None


def settable(text: str) -> str:
    """Replace each character that pdflatex has no glyph for by its code point, such as [U+4E2D]."""
    text = unicodedata.normalize("NFC", visible(text))
    return "".join(char if _known(char) else f"[U+{ord(char):04X}]" for char in text)


def unbroken_parts(word: str) -> list[str]:
    """Split a long word where a line may break: after punctuation, or else anywhere."""
    if len(word) <= _LONGEST_UNBROKEN:
        return [word]
    parts = [""]
    for char in word:
        last = parts[-1]
        if len(last) >= _LONGEST_UNBROKEN or (last and (last[-1] in _BREAKS_AFTER or char == "[")):
            parts.append("")
        parts[-1] += char
    return parts


def _escape_part(part: str) -> str:
    return _LIGATURE.sub(r"\1{}", "".join(_known(char) or "" for char in part))


def escape(text: str, may_break: bool = False) -> str:
    """Write text so that LaTeX prints it. With `may_break`, a long word can go over several lines."""
    if not may_break:
        return _escape_part(settable(text))
    words = settable(text).split(" ")
    return " ".join(r"\allowbreak{}".join(map(_escape_part, unbroken_parts(word))) for word in words)
