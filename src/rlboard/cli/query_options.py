"""Options that are derived from the fields of a class, such as `RunQuery` and `Scoring`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from rlboard.cli.numbers import whole_number
from rlboard.queries import Options

_OTHER_SPELLINGS = {"model": ["--model-type"]}


def _parameters(model: type[Options]) -> Iterator[inspect.Parameter]:
    for field in dataclasses.fields(model):
        names = [f"--{field.name.replace('_', '-')}", *_OTHER_SPELLINGS.get(field.name, ())]
        about = field.metadata
        option = typer.Option(
            *names,
            help=about["description"],
            metavar="N" if "least" in about else about.get("metavar"),
            parser=whole_number(about["least"], about["most"]) if "least" in about else None,
        )
        kind, default = (list[str] | None, None) if field.default == () else (field.type, field.default)
        yield inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )


def with_query_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each field of those of its parameters that are `Options`."""
    models: dict[str, type[Options]] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Options):
            models[parameter.name] = parameter.annotation
            parameters += _parameters(parameter.annotation)
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def with_models(**options: Any) -> None:
        for name, model in models.items():
            options[name] = model.of(
                {each.name: options.pop(each.name) for each in dataclasses.fields(model)}
            )
        command(**options)

    with_models.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_models.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_models
