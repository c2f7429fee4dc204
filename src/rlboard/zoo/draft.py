"""A spec as it is being built from an entry, with all that has to be said about it."""

from dataclasses import dataclass, field
from typing import Any

from rlboard.credentials import hide_in_text
from rlboard.errors import InvalidInput
from rlboard.spec.env_trust import texts_in
from rlboard.spec.models import MODELS
from rlboard.spec.validation import quote
from rlboard.zoo.expressions import Code, read_expression

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Remark:
    """Something about one setting of an entry, such as `policy_kwargs.net_arch`."""

    field: str
    cause: str


@dataclass
class Draft:
    """The parts of the spec, and the remarks so far."""

    fields: dict[str, Any] = field(default_factory=dict)
    """The spec's plain fields, such as `env` and `steps`."""
    params: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Each wrapper of the spec, after the setting that it came from."""
    origins: dict[str, str] = field(default_factory=dict)
    """The setting that each parameter came from, so that a refusal can use the entry's own name."""
    unhonoured: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)

    @property
    def has_convolutions(self) -> bool:
        return MODELS[self.fields["model"]].takes_grids

    def spec(self) -> dict[str, Any]:
        wrappers = [wrapper for _, wrapper in self.wrappers]
        optional = {"env_kwargs": self.env_kwargs, "wrappers": wrappers}
        # A preset would fill in what the entry leaves to SB3's defaults.
        spec = self.fields | {"preset": False, "params": dict(sorted(self.params.items()))}
        return spec | {name: value for name, value in optional.items() if value}

    def cannot_honour(self, setting: str, cause: str) -> None:
        """Record that the spec means something else than the entry in this setting."""
        _add(self.unhonoured, setting, cause)

    def note(self, setting: str, cause: str) -> None:
        """Record something that the user should know, although the entry is honoured."""
        _add(self.notes, setting, cause)

    def set_param(self, name: str, value: Any, setting: str) -> None:
        if self.is_plain(setting, value):
            self.params[name], self.origins[name] = value, setting

    def add_wrapper(self, setting: str, name: str, kwargs: dict[str, Any]) -> None:
        if self.is_plain(setting, kwargs):
            self.wrappers.append((setting, {"name": name, "kwargs": kwargs}))

    def is_plain(self, setting: str, value: Any) -> bool:
        """Whether a spec can hold the value. If not, the setting is recorded as not honoured."""
        try:
            list(texts_in(setting, value))
        except InvalidInput as error:
            cause = f"{quote(value)} is code, which is never run" if isinstance(value, Code) else None
            self.cannot_honour(setting, cause or error.problems[0][1])
            return False
        return True

    def as_mapping(self, setting: str, value: Any) -> dict[str, Any]:
        """The arguments in a setting that is YAML's mapping, or Python's as text. Empty if it is neither."""
        if isinstance(value, str):
            value = read_expression(value)
        if isinstance(value, dict):
            return {str(key): item for key, item in value.items()}
        if value is not None:
            wanted = "should be a dict of plain values, since nothing is run as code"
            self.cannot_honour(setting, f"{wanted}; got {quote(value)}")
        return {}


def _add(remarks: list[Remark], setting: str, cause: str) -> None:
    # An error hides the value of a credential that it quotes.
    setting, cause = InvalidInput(setting[:_LONGEST_NAME], cause).problems[0]
    if (remark := Remark(_printable(hide_in_text(setting)), _printable(cause))) not in remarks:
        remarks.append(remark)


def _printable(text: str) -> str:
    """The text on one line, with an escape for each character that cannot be printed."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
