"""Options that are derived from the fields of a class: `RunQuery`, `Scoring` and `KeyOptions`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from rlboard.cli.options import whole_number
from rlboard.queries import Options

_OTHER_SPELLINGS = {"model": ["--model-type"]}


def _key(description: str, metavar: str = "KEY") -> Any:
    return dataclasses.field(default=None, metadata={"description": description, "metavar": metavar})


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeyOptions(Options):
    """The options that say which keys of another tool's files are the step, the return and so on."""

    step_key: str | None = _key("The step, in other tools' runs that have this key; row counts the rows.")
    return_key: str | None = _key("The return to rank on, in other tools' runs that have this key.")
    seed_key: str | None = _key("The column of a table that holds the seed; file takes the file's name.")
    config_key: str | None = _key("The columns that tell configurations apart, joined by commas; or file.")
    env_key: str | None = _key("The column that holds the environment; or file.")
    env_name: str | None = _key("The environment of other tools' runs that name none.", "NAME")


def option_name(field_name: str) -> str:
    return f"--{field_name.replace('_', '-')}"


def _parameters(model: type[Options]) -> Iterator[inspect.Parameter]:
    for field in dataclasses.fields(model):
        names = [option_name(field.name), *_OTHER_SPELLINGS.get(field.name, ())]
        metadata = field.metadata
        option = typer.Option(
            *names,
            help=metadata["description"],
            metavar="N" if "least" in metadata else metadata.get("metavar"),
            parser=whole_number(metadata["least"], metadata["most"]) if "least" in metadata else None,
        )
        kind, default = (list[str] | None, None) if field.default == () else (field.type, field.default)
        yield inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )


def with_query_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each `Options` parameter of a command with one command-line option for each of its fields."""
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
                {field.name: options.pop(field.name) for field in dataclasses.fields(model)}
            )
        command(**options)

    with_models.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_models.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_models
