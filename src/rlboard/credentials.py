"""What is a credential, and how it is kept out of all that rlboard shows, groups on or hands out.

A setting is one by its name, as `api_key` is, or by the shape of its value, as a URL with a password is.
To hide an ordinary setting would pool two configurations, so an ambiguous name such as `token` or `obs_key`
also needs a value that looks the part.
"""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache
from typing import Any, Literal, TextIO, TypeVar, cast
from urllib.parse import quote, unquote

T = TypeVar("T")

HIDDEN = "[hidden]"
SERVICE_VARIABLES = ("RLBOARD_TOKEN", "RLBOARD_READ_TOKEN", "RLBOARD_DATABASE_URL")
"""rlboard's own credentials, which users' environments and algorithms are not given."""

_Kind = Literal["password", "certain", "token", "key"]

_SERVICES = (
    "api|access|auth|bearer|oauth|refresh|session|license|hf|hub|huggingface|wandb|comet|neptune|mlflow|"
    "openai|anthropic|aws|azure|github|gitlab|slack|telegram|discord|bot|rlboard"
)
# Each is matched against the end of a name whose words are joined by underscores.
_KINDS: dict[_Kind, re.Pattern[str]] = {
    "password": re.compile(r"(password|passwd|passphrase)s?$|(^|_)(db|smtp|ftp|user)_(pass|pwd)$"),
    "certain": re.compile(
        rf"(^|_)(({_SERVICES})_?(token|key|secret)s?|(secret|private|ssh|signing|encryption)_?keys?"
        r"|access_key_id|(client|app|webhook)_?secret|credentials?|authorization|secrets)$"
    ),
    "token": re.compile(r"(^|_)(tokens?|secret|auth|cookie)$"),
    "key": re.compile(r"(^|_)keys?$"),
}
_OF_A_TOKENIZER = re.compile(
    r"(^|_)(eos|bos|pad|unk|sep|cls|mask|start|end|stop|special|action|image)_tokens?$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_ORDINARY_WORD = re.compile(r"[A-Za-z]{1,11}|[<\[].*[>\]]|.{,5}")
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20,}")
_LONGEST_NAME = 80
_SHORTEST_SEARCHED = 4
_SHORTEST_PIECE = 12
LONGEST_IN_PIECES = 4096
"""Room for a private key. Past so many characters, a value is found only with its start."""

_SHAPES = re.compile(
    # The user and password of a URL.
    r"(?<=://)[^\s/:@]{0,200}:(?!\d+/)[^\s,]{1,500}(?=@)"
    r"|(?<=https://)[\w-]{20,200}(?=@)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=discord\.com/api/webhooks/)[\w/-]+"
    r"|(?<=\bBearer )[\w.~+/=-]{12,}"
    # Keys whose issuers give them a prefix, and JSON web tokens.
    r"|(?<![\w-])(?:sk-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"
    r"|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}|wandb_v1_\w{30,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"
)
_SHAPE_HINTS = (
    *("://", "bearer ", "sk-", "hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox"),
    *("wandb_v1_", "akia", "asia", "aiza", "eyj", "-----begin"),
)
_NAME_HINTS = ("pass", "pwd", "token", "key", "secret", "credential", "auth", "cookie")
# As in a command line, a query, a connection string, or the text of a dictionary.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?:--(?P<option>[\w.-]{1,80}+) +(?!-)|(?P<name>[\w.-]{1,80}+)(?:=|["']: ?|: (?=["'])))"""
)
_VALUE = re.compile(r""""([^"\n]+)|'([^'\n]+)|([^\s"'&;,(){}]+)""")
_JUDGED_CHARACTERS = 200


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Kind | None:
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    if _OF_A_TOKENIZER.search(words):
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(words)), None)


def names_a_credential(name: str) -> bool:
    """Whether the name alone is enough."""
    return _kind_of(name[-_LONGEST_NAME:]) in ("password", "certain")


def is_credential(name: str, value: Any) -> bool:
    """Whether the whole value is one, by its name."""
    kind = _kind_of(name[-_LONGEST_NAME:])
    if not isinstance(value, str):
        return kind == "password" and type(value) is int
    if kind is None or value in ("", "None", "null", "True", "False", "true", "false"):
        return False
    if kind == "token":
        return not _ORDINARY_WORD.fullmatch(value)
    return kind != "key" or any(not (run.isalpha() or run.isdigit()) for run in _RANDOM_RUN.findall(value))


def _has_any(text: str, hints: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, hints))


def _assigned_spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while found := _ASSIGNMENT.search(text, position):
        name, position = found["option"] or found["name"], found.end()
        start = _kind_of(name) and _VALUE.match(text, position, position + _JUDGED_CHARACTERS)
        if start and is_credential(name, start[0].lstrip("\"'")) and (value := _VALUE.match(text, position)):
            yield value.span(value.lastindex or 0)
            position = value.end()


def _spans(text: str) -> list[tuple[int, int]]:
    lower = text.lower()
    # Most texts have no hint, and looking for one is many times quicker than the patterns.
    spans = [found.span() for found in _SHAPES.finditer(text)] if _has_any(lower, _SHAPE_HINTS) else []
    if _has_any(lower, _NAME_HINTS):
        spans += _assigned_spans(text)
    return sorted(spans)


def _shared_length(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071  They are texts, not paths.


def spans_of_value(text: str, value: str) -> Iterator[tuple[int, int]]:
    """Also of its long pieces: a message may be cut short, and two writers' output may be mixed."""
    # Every piece that is long enough holds one of these blocks whole.
    size = len(value) if len(value) <= _SHORTEST_PIECE else _SHORTEST_PIECE // 2
    for offset in range(0, min(len(value) - size + 1, LONGEST_IN_PIECES), size):
        block, position = value[offset : offset + size], 0
        while (found := text.find(block, position)) >= 0:
            # A piece that reaches further back has been found from an earlier block.
            back = min(size, offset, found)
            start = found - _shared_length(
                text[found - back : found][::-1], value[offset - back : offset][::-1]
            )
            end = found + _shared_length(text[found : found + len(value) - offset], value[offset:])
            is_long = end - start >= min(len(value), _SHORTEST_PIECE)
            if is_long:
                yield start, end
            position = end if is_long else found + 1


def hide_in_text(text: str, known: frozenset[str] = frozenset(), before: str = "") -> str:
    """Hides what has the shape of a credential or is assigned to the name of one, and the `known` values.

    If the text is the end of a longer one, a credential may have begun in what came `before` it.
    """
    whole = before + text
    spans = _spans(whole) + [span for value in known for span in spans_of_value(whole, value)]
    pieces: list[str] = []
    position = len(before)
    for start, end in sorted(spans):
        if end > position:
            if start >= position or not pieces:
                pieces += [whole[position:start], HIDDEN]
            position = end
    return "".join([*pieces, whole[position:]])


def _hide(value: Any, name: str, found: list[str]) -> Any:
    if isinstance(value, dict):
        # All in a section such as `credentials` is one. W&B puts each setting under `value`,
        # and a sweep's space under `choice`.
        is_section = names_a_credential(name)
        return {
            key: _hide(item, name if is_section or key in ("value", "choice") else str(key), found)
            for key, item in value.items()
        }
    if isinstance(value, list):
        # In a list of arguments, a value follows its option.
        return [
            _hide(item, before if isinstance(before, str) and before.startswith("--") else name, found)
            for before, item in zip([None, *value], value, strict=False)
        ]
    if is_credential(name, value):
        found.append(str(value))
        return HIDDEN
    if isinstance(value, str) and (spans := _spans(value)):
        found += [value[start:end] for start, end in spans]
        # A URL's password may be printed without its user.
        found += [value[start:end].partition(":")[2] for start, end in spans if value[:start].endswith("://")]
        return hide_in_text(value)
    return value


def hide_credentials(settings: T, name: str = "") -> T:
    """A copy of plain JSON values, with `HIDDEN` in place of each credential."""
    return cast(T, _hide(settings, name, []))


def _spellings(value: str) -> set[str]:
    """As it is, and as Python, JSON and URLs write it."""
    in_url = quote(value, safe="", errors="replace")
    return {value, repr(value)[1:-1], json.dumps(value)[1:-1], in_url, unquote(value)}


def credentials_in(settings: Any) -> frozenset[str]:
    """Their values, for `hide_in_text`. The shortest are left out, since any text has them by chance."""
    found: list[str] = []
    _hide(settings, "", found)
    spellings = (each for value in found if value != HIDDEN for each in _spellings(value))
    return frozenset(each for each in spellings if len(each) >= _SHORTEST_SEARCHED)


def without_credentials(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the settings that are credentials, or have been hidden as such."""

    def drop(values: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in values.items() if value != HIDDEN}
        return {key: drop(value) if isinstance(value, dict) else value for key, value in kept.items()}

    return drop(hide_credentials(dict(settings)))


def holding_credentials(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that are credentials, or have one somewhere inside, as they are."""
    return {key: value for key, value in settings.items() if hide_credentials(value, key) != value}


def hidden_fields(value: Any, field: str = "") -> Iterator[str]:
    """The dotted names of the values that have been hidden, in whole or in part."""
    if isinstance(value, str) and HIDDEN in value:
        yield field
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from hidden_fields(item, f"{field}.{key}" if field else str(key))


def forget_service_variables() -> None:
    for name in SERVICE_VARIABLES:
        os.environ.pop(name, None)


class _HidingStream:
    def __init__(self, stream: TextIO, known: frozenset[str]) -> None:
        self._stream, self._known = stream, known

    def write(self, text: str) -> int:
        self._stream.write(hide_in_text(text, self._known))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def hiding_in_output(known: frozenset[str]) -> Iterator[None]:
    """Keeps these values out of what Python code prints in the block."""
    if not known:
        yield
        return
    stdout, stderr = (cast(TextIO, _HidingStream(each, known)) for each in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield
