"""`convert`, which turns a model of Stable-Baselines3 into a weights file."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, parse_json
from rlboard.cli.output import output_to_stderr, print_records, tell
from rlboard.cli.weights import load_torch, output_file, parse_kwargs
from rlboard.errors import InvalidInput


def _parse_wrappers(text: str | None) -> list[Any]:
    wrappers = [] if text is None else parse_json(text, "--wrappers")
    if not isinstance(wrappers, list):
        raise InvalidInput("--wrappers", 'should be a JSON list, such as [{"name": "FlattenObservation"}]')
    return wrappers


def _as_setting(name: str, value: Any) -> str:
    return f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"


def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A zip from model.save.", show_default=False)],
    env: Annotated[str, typer.Option(help="The model's environment: a Gymnasium id, or module:Class.")],
    target: Annotated[
        str | None, typer.Option("-o", "--output", help="By default the zip's name, with .safetensors.")
    ] = None,
    env_kwargs: Annotated[
        str | None, typer.Option(metavar="JSON", help="The environment's arguments.")
    ] = None,
    wrappers: Annotated[str | None, typer.Option(metavar="JSON", help="Its wrappers, as in a spec.")] = None,
    vec_normalize: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Its VecNormalize's .pkl, or a .npz or .json of mean, var, clip_obs, epsilon and any count.",
        ),
    ] = None,
    raw_observations: Annotated[
        bool, typer.Option("--raw-observations", help="The model's observations were not normalised.")
    ] = False,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Save a model of Stable-Baselines3 as a weights file. Nothing in the zip is unpickled."""
    task: dict[str, Any] = {"env_kwargs": parse_kwargs(env_kwargs), "wrappers": _parse_wrappers(wrappers)}
    if vec_normalize and raw_observations:
        raise InvalidInput("--vec-normalize", "cannot go with --raw-observations")
    load_torch()
    from rlboard.credentials import without_credentials
    from rlboard.trainer.sb3_zip.convert import convert_sb3
    from rlboard.usercode.registrations import import_and_note

    with output_to_stderr():
        import_and_note(imports or ())
        path = output_file(target, f"{file.stem}.safetensors")
        converted = convert_sb3(
            file, path, env, **task, vec_normalize=vec_normalize, raw_observations=raw_observations
        )
    for note in converted.notes:
        tell(note)
    command = ["rlboard", "train", "--env", env, "--algorithm", converted.algorithm, "--init-from"]
    command.append(converted.path if converted.path.endswith(".safetensors") else str(Path(path).absolute()))
    for module in imports or ():
        command += ["--import", module]
    settings = {name: value for name, value in without_credentials(task).items() if value}
    settings |= {"preset": False} | converted.params
    for name, value in settings.items():
        command += ["--set", _as_setting(name, value)]
    tell(f"To train on from these weights: {shlex.join(command)}")
    print_records([converted], output, ("path", "env", "algorithm", "step"))
