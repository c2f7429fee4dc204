"""Detects credentials, and keeps them out of everything that rlboard shows, groups runs by or serves.

A setting is a credential by its name, as `api_key` is, or by the shape of its value, as a URL with a
password is. Hiding an ordinary setting would pool two configurations. So an ambiguous name, such as `token`
or `obs_key`, also needs a value that looks like a secret.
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
_TOKENIZER_TOKEN = re.compile(
    r"(^|_)(eos|bos|pad|unk|sep|cls|mask|start|end|stop|special|action|image)_tokens?$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_ORDINARY_WORD = re.compile(r"[A-Za-z]{1,11}|[<\[].*[>\]]|.{,5}")
_LONG_ALPHANUMERIC = re.compile(r"[A-Za-z0-9]{20,}")
_LONGEST_NAME = 80
_SHORTEST_SEARCHED = 4
_SHORTEST_PIECE = 12
# As in `key = "x"`, `key: str = "x"`, `{"key": "x"}`, `environ["KEY"] = "x"` and `getenv("KEY", "x")`.
_STRING_IN_SOURCE = re.compile(
    r"""(?P<head>\b(?P<name>\w{1,100})(?:["']\]?\s*[=:,]|\s*(?::[\w |.\[\]]{1,40})?=)"""
    r"""\s*(?:\(\s*)?[bfr]{0,2}(?P<quote>"{3}|'{3}|["']))(?P<value>(?:\\.|[^\\])*?)(?P=quote)""",
    re.DOTALL,
)
LONGEST_IN_PIECES = 4096
"""How much of a value is searched for in pieces. It fits a private key; the rest is found only after it."""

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
_VALUE_PREFIX_LENGTH = 200


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Kind | None:
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    if _TOKENIZER_TOKEN.search(words):
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(words)), None)


def _is_credential_name(name: str) -> bool:
    """Return whether the name alone marks a credential, whatever the value looks like."""
    return _kind_of(name[-_LONGEST_NAME:]) in ("password", "certain")


def is_credential(name: str, value: Any) -> bool:
    """Return whether a setting's name marks its whole value as a credential."""
    kind = _kind_of(name[-_LONGEST_NAME:])
    if not isinstance(value, str):
        return kind == "password" and type(value) is int
    if kind is None or value in ("", "None", "null", "True", "False", "true", "false"):
        return False
    if kind == "token":
        return not _ORDINARY_WORD.fullmatch(value)
    return kind != "key" or any(
        not (run.isalpha() or run.isdigit()) for run in _LONG_ALPHANUMERIC.findall(value)
    )


def _has_any(text: str, hints: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, hints))


def _assigned_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of values that are assigned to a credential's name, as in `--api-key VALUE`."""
    position = 0
    while match := _ASSIGNMENT.search(text, position):
        name, position = match["option"] or match["name"], match.end()
        start = _kind_of(name) and _VALUE.match(text, position, position + _VALUE_PREFIX_LENGTH)
        if start and is_credential(name, start[0].lstrip("\"'")) and (value := _VALUE.match(text, position)):
            yield value.span(value.lastindex or 0)
            position = value.end()


def _spans(text: str) -> list[tuple[int, int]]:
    """Return the spans of all credentials in the text, found by their shape or by an assignment."""
    lower = text.lower()
    # Most texts have no hint, and looking for one is many times quicker than the patterns.
    spans = [match.span() for match in _SHAPES.finditer(text)] if _has_any(lower, _SHAPE_HINTS) else []
    if _has_any(lower, _NAME_HINTS):
        spans += _assigned_spans(text)
    return sorted(spans)


def _common_prefix_length(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071  They are texts, not paths.


def spans_of_value(text: str, value: str) -> Iterator[tuple[int, int]]:
    """Yield the spans where `value`, or a long piece of it, occurs in the text.

    Pieces count because a message may be cut short, and two writers' output may be interleaved.
    """
    # Every piece that is long enough holds one of these blocks whole.
    size = len(value) if len(value) <= _SHORTEST_PIECE else _SHORTEST_PIECE // 2
    for offset in range(0, min(len(value) - size + 1, LONGEST_IN_PIECES), size):
        block, position = value[offset : offset + size], 0
        while (found := text.find(block, position)) >= 0:
            # A piece that reaches further back has been found from an earlier block.
            back = min(size, offset, found)
            start = found - _common_prefix_length(
                text[found - back : found][::-1], value[offset - back : offset][::-1]
            )
            end = found + _common_prefix_length(text[found : found + len(value) - offset], value[offset:])
            is_long = end - start >= min(len(value), _SHORTEST_PIECE)
            if is_long:
                yield start, end
            position = end if is_long else found + 1


def hide_in_text(text: str, known: frozenset[str] = frozenset(), before: str = "") -> str:
    """Replace the credentials in a text with `HIDDEN`: those that it detects, and the `known` values.

    If the text is the end of a longer one, pass what came `before` it, where a credential may have begun.
    """
    full_text = before + text
    spans = _spans(full_text) + [span for value in known for span in spans_of_value(full_text, value)]
    pieces: list[str] = []
    position = len(before)
    for start, end in sorted(spans):
        if end > position:
            if start >= position or not pieces:
                pieces += [full_text[position:start], HIDDEN]
            position = end
    return "".join([*pieces, full_text[position:]])


def hide_in_source(source: str, known: frozenset[str] = frozenset()) -> str:
    """As `hide_in_text`, and also for the ways in which Python code gives a string to a credential's name."""

    def hide(match: re.Match[str]) -> str:
        is_hidden = is_credential(match["name"], match["value"])
        return f"{match['head']}{HIDDEN}{match['quote']}" if is_hidden else match[0]

    return hide_in_text(_STRING_IN_SOURCE.sub(hide, source), known)


def _hide(value: Any, name: str, found: list[str]) -> Any:
    """Return `value` with its credentials hidden, and append each of them to `found`."""
    if isinstance(value, dict):
        # Every value in a section such as `credentials` is one. W&B nests each setting under `value`,
        # and a sweep's space nests its options under `choice`, so those keep the outer name.
        is_section = _is_credential_name(name)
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
    """Return a copy of plain JSON values, with `HIDDEN` in place of each credential."""
    return cast(T, _hide(settings, name, []))


def _spellings(value: str) -> set[str]:
    """Return the value as it is, and as Python, JSON and URLs escape it."""
    in_url = quote(value, safe="", errors="replace")
    return {value, repr(value)[1:-1], json.dumps(value)[1:-1], in_url, unquote(value)}


def credentials_in(settings: Any) -> frozenset[str]:
    """Return the values of the credentials in `settings`, to pass to `hide_in_text`.

    Very short ones are left out, since any text contains them by chance.
    """
    found: list[str] = []
    _hide(settings, "", found)
    spellings = (text for value in found if value != HIDDEN for text in _spellings(value))
    return frozenset(text for text in spellings if len(text) >= _SHORTEST_SEARCHED)


def without_credentials(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings without those that are credentials, or that have been hidden."""

    def drop(values: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in values.items() if value != HIDDEN}
        return {key: drop(value) if isinstance(value, dict) else value for key, value in kept.items()}

    return drop(hide_credentials(dict(settings)))


def holding_credentials(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries that are credentials or contain one, with their real values."""
    return {key: value for key, value in settings.items() if hide_credentials(value, key) != value}


def hidden_fields(value: Any, field: str = "") -> Iterator[str]:
    """Yield the dotted names of the values that have been hidden, in whole or in part."""
    if isinstance(value, str) and HIDDEN in value:
        yield field
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from hidden_fields(item, f"{field}.{key}" if field else str(key))


def forget_service_variables() -> None:
    """Remove rlboard's own credentials from this process's environment."""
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
    """Hide the `known` values in whatever Python code prints inside the block."""
    if not known:
        yield
        return
    stdout, stderr = (cast(TextIO, _HidingStream(stream, known)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield
