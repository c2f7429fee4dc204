"""Validation that names the field, the cause and the nearest valid name."""

import difflib
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from rlboard.errors import InvalidInput
from rlboard.numeric import to_number

# Names from other libraries, which spelling alone would not connect to ours.
_SYNONYMS = {
    "algo": "algorithm",
    "discount": "gamma",
    "env_id": "env",
    "epochs": "n_epochs",
    "hidden_sizes": "net_arch",
    "hyperparameters": "params",
    "lr": "learning_rate",
    "n_timesteps": "steps",
    "total_timesteps": "steps",
}
_MOST_CHOICES_LISTED = 8
_MOST_LISTED_WITH_NONE_NEAR = 40
_LEAST_SIMILARITY = 0.7
_SHORTEST_PART = 3
_MOST_PROBLEMS_LISTED = 50
_RANGE = re.compile(r"\s*\d+-\d+\s*")
_THOUSANDS_WITH_POINTS = re.compile(r"\s*[1-9]\d{0,2}(\.\d{3})+\s*")
_PYDANTICS_WORDS = re.compile(
    r"^(Value error, |(Input|List|Tuple|Dictionary|String) (?=should))| after validation(, not \d+)?"
)
_OURS = "invalid_input"
_WRONG_TYPE = re.compile(r"_(type|parsing|from_float|attributes_type)$")
_TYPE_NAMES = {"int": "a whole number", "float": "a number", "bool": "true or false", "string": "text"}
_TYPE_NAMES |= {"list": "a list", "tuple": "a list", "dict": "a JSON object", "model": "a JSON object"}

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
quote = _short.repr


def as_spelled(name: str, valid: Collection[str]) -> str:
    """The valid name that differs from this one only in case, or else the name as it is."""
    return (
        name if name in valid else next((choice for choice in valid if choice.lower() == name.lower()), name)
    )


def _nearest(name: str, valid: Collection[str]) -> str | None:
    """The valid name that was probably meant: a synonym, a misspelling, or a name that contains this one."""
    by_lower_case = {choice.lower(): choice for choice in valid}
    wanted = name[:100].lower()
    if _SYNONYMS.get(wanted) in by_lower_case:
        wanted = _SYNONYMS[wanted]
    swapped = [choice for choice in by_lower_case if sorted(choice) == sorted(wanted)]
    longer = [choice for choice in by_lower_case if len(wanted) >= _SHORTEST_PART and wanted in choice]
    for choices, cutoff in ((swapped, 0), (list(by_lower_case), _LEAST_SIMILARITY), (longer, 0)):
        if found := difflib.get_close_matches(wanted, choices, n=1, cutoff=cutoff):
            return by_lower_case[found[0]]
    return None


def unknown(kind: str, name: str, valid: Collection[str]) -> str:
    """The message for a name that is not among `valid`."""
    message = f"unknown {kind} {quote(name)}"
    if nearest := _nearest(name, valid):
        message += f", the nearest is {nearest!r}"
    fewest, most = (2, _MOST_CHOICES_LISTED) if nearest else (1, _MOST_LISTED_WITH_NONE_NEAR)
    if fewest <= len(valid) <= most:
        message += f" (choose from {', '.join(valid)})"
    return message


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str) and _THOUSANDS_WITH_POINTS.fullmatch(value):
        raise ValueError(f"should be a whole number with no point, such as {value.replace('.', '').strip()}")
    # Pydantic would drop the leading zero, and read 0-2 as -2.
    if isinstance(value, str) and _RANGE.fullmatch(value):
        raise ValueError("should be one whole number, not a range")
    # YAML reads 1e5 as a string.
    if isinstance(value, str) and "e" in value.lower() and (number := to_number(value)) is not None:
        return number
    return _no_boolean(value)


NUMBER = BeforeValidator(_no_boolean)
WHOLE = BeforeValidator(_whole)
Number = Annotated[float, NUMBER]
Whole = Annotated[int, WHOLE]


def _parts(error: Mapping[str, Any]) -> tuple[Any, tuple[str | int, ...], str]:
    """An error's type, location and message. A validator of several fields names the wrong one itself."""
    if isinstance(ours := error.get("ctx", {}).get("error"), InvalidInput):
        field, cause = ours.problems[0]
        return _OURS, (*error["loc"], field), cause
    return error["type"], error["loc"], error["msg"]


def invalid_input(errors: Iterable[Mapping[str, Any]], within: str = "") -> InvalidInput:
    """Turn pydantic's errors into an `InvalidInput`, with fields written as `params.net_arch.0`."""
    problems = []
    for error in list(errors)[:_MOST_PROBLEMS_LISTED]:
        kind, location, message = _parts(error)
        field = ".".join(str(part)[:100] for part in (within, *location) if part != "")
        expected = _TYPE_NAMES.get(_WRONG_TYPE.sub("", kind))
        cause = f"should be {expected}" if expected else _PYDANTICS_WORDS.sub("", message)
        if kind == "missing":
            cause = "is required"
        elif kind not in ("extra_forbidden", _OURS) and location and "input" in error:
            cause += f", got {quote(error['input'])}"
        problems.append((field, cause))
    return InvalidInput(*problems[0], problems[1:])


class Checked(BaseModel):
    """A pydantic model that refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_names(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as failure:
            details = []
            for error in failure.errors()[:_MOST_PROBLEMS_LISTED]:
                name, location, message = _parts(error)
                if error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
                    message = unknown("name", str(error["loc"][0]), cls.model_fields)
                kind = PydanticCustomError(name, "{message}", {"message": message})
                details.append(InitErrorDetails(type=kind, loc=location, input=error["input"]))
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    @classmethod
    def parse(cls, data: Any, within: str = "") -> Self:
        """Validate `data`, or raise `InvalidInput`. `within` is put before the name of choice wrong field."""
        try:
            return cls.model_validate(data)
        except ValidationError as failure:
            raise invalid_input(failure.errors(), within) from None
