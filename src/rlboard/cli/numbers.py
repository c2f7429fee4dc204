"""Whole numbers on the command line, written as in a spec."""

from collections.abc import Callable
from typing import Annotated

import typer
from pydantic import Field, TypeAdapter, ValidationError

from rlboard.spec.validation import WHOLE, invalid_input


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    """A parser for an option, which also takes `1e4`."""

    def parse(text: str) -> int:
        try:
            return TypeAdapter[int](Annotated[int, Field(ge=least, le=most), WHOLE]).validate_python(text)
        except ValidationError as failure:
            raise typer.BadParameter(f"{invalid_input(failure.errors())}, got {text!r}") from None

    return parse
