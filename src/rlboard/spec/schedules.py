"""Values such as `lin_3e-4`, the RL Baselines3 Zoo's way to write a number that falls linearly to zero."""

from collections.abc import Collection, Mapping
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.numeric import to_number
from rlboard.spec.validation import quote

_PREFIX = "lin_"


def is_linear(value: Any) -> bool:
    """Whether a parameter's value is written as a linear schedule."""
    return isinstance(value, str) and value.strip().startswith(_PREFIX)


def expand_schedules(
    params: Mapping[str, Any], names: Collection[str], within: str = "params"
) -> dict[str, Any]:
    """Turn each `NAME: lin_X` into `NAME: X` and `NAME_schedule: linear`.

    `names` are the algorithm's parameters. Call it on what the user gave, before that is laid over a preset
    or a run's present values, whose schedule it replaces.
    """
    expanded, problems = dict(params), []
    for name, value in params.items():
        if name not in names or not is_linear(value):
            continue
        schedule, start = f"{name}_schedule", to_number(value.strip().removeprefix(_PREFIX))
        if schedule not in names:
            able = ", ".join(other for other in names if f"{other}_schedule" in names)
            cause = f"cannot follow a schedule such as {quote(value)}; these can: {able}"
        elif start is None:
            cause = f"should be a number, or lin_ and a number, such as lin_3e-4, got {quote(value)}"
        elif params.get(schedule, "linear") != "linear":
            cause = f"is {quote(value)}, which is linear, but {schedule} is {quote(params[schedule])}"
        else:
            expanded |= {name: start, schedule: "linear"}
            continue
        problems.append((f"{within}.{name}", cause))
    if problems:
        raise InvalidInput(*problems[0], problems[1:])
    return expanded
