"""`plot curves` and `plot aggregate`: figures for a paper, as SVG or PDF."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from rlboard.cli.comparing import (
    AggregatePart,
    BaselinesOption,
    EnvsArgument,
    NormalizeOption,
    RankedOption,
    aggregate_options,
)
from rlboard.cli.connecting import connect_to_url_or_files
from rlboard.cli.options import DataOption, UrlOption, whole_number
from rlboard.cli.output import tell, telling_warnings
from rlboard.cli.query_options import with_query_options
from rlboard.cli.scanning import DirsOption
from rlboard.errors import InvalidInput
from rlboard.figures.options import COLUMN_WIDTH, Scale, parse_labels
from rlboard.queries import RunQuery, Scoring

plot = typer.Typer(help="Draw curves or the aggregate as SVG or PDF.", no_args_is_help=True)


class _FileFormat(StrEnum):
    SVG = "svg"
    PDF = "pdf"


OutputOption = Annotated[Path, typer.Option("-o", "--output", help="The file to write: .svg or .pdf.")]
FileFormatOption = Annotated[
    _FileFormat | None, typer.Option("--format", help="By default, the file's suffix.")
]
WidthOption = Annotated[float, typer.Option(help="In inches.")]
NoteOption = Annotated[bool, typer.Option(help="Say under the legend what the figure shows.")]
EdgeOption = Annotated[
    int | None,
    typer.Option(metavar="N", parser=whole_number(0, 2**53), help="A step, or with --x time, seconds."),
]
HeightOption = Annotated[float | None, typer.Option(help="An end of the y axis.")]


@plot.command()
@with_query_options
def curves(
    output: OutputOption,
    wanted: RunQuery,
    scoring: Scoring,
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", show_default=False)] = None,
    key: Annotated[list[str] | None, typer.Option(help="A metric; repeat it for a panel each.")] = None,
    by: Annotated[
        Literal["config", "run"] | None,
        typer.Option(help="A line for each configuration, or for each run, as it is if runs are named."),
    ] = None,
    seeds: Annotated[bool, typer.Option("--seeds", help="Draw each seed behind the mean.")] = False,
    smoothing: Annotated[float, typer.Option(help="The weight of the past in a moving average.")] = 0.0,
    x: Annotated[Literal["steps", "time"], typer.Option("--x", help="What the x axis counts.")] = "steps",
    y: Annotated[Scale, typer.Option("--y", help="The scale of the y axis.")] = "linear",
    start: EdgeOption = None,
    end: EdgeOption = None,
    y_min: HeightOption = None,
    y_max: HeightOption = None,
    points: Annotated[
        int | None, typer.Option(min=1, help="Points in a line, at most; 500 by default.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="ID=NAME", help="Rename a run or a group; repeatable.")
    ] = None,
    width: WidthOption = COLUMN_WIDTH,
    note: NoteOption = True,
    format: FileFormatOption = None,
    dirs: DirsOption = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Draw the learning curves of runs, or of those that match the filters, with a panel for each task."""
    if not runs and not wanted.given():
        raise InvalidInput("runs", "name some runs, or give a filter such as --env or --project")
    with telling_warnings(), connect_to_url_or_files(url, data, dirs or ()) as client:
        path = client.plot_curves(
            output,
            runs=runs or (),
            key=key or (),
            labels=parse_labels(label or ()),
            format=format and format.value,
            by=by or ("run" if runs else "config"),
            seeds=seeds,
            smoothing=smoothing,
            x=x,
            y=y,
            start=start,
            end=end,
            y_min=y_min,
            y_max=y_max,
            points=points,
            width=width,
            note=note,
            **wanted.given() | scoring.given(),
        )
    tell(f"Wrote {path}")


@plot.command()
@with_query_options
def aggregate(
    output: OutputOption,
    wanted: RunQuery,
    scoring: Scoring,
    envs: EnvsArgument = None,
    by: RankedOption = "algorithm",
    normalize: NormalizeOption = None,
    baselines: BaselinesOption = None,
    table: Annotated[AggregatePart | None, typer.Option(help="Draw only this panel.")] = None,
    width: WidthOption = COLUMN_WIDTH,
    note: NoteOption = True,
    format: FileFormatOption = None,
    dirs: DirsOption = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Draw interquartile means, performance profiles and probabilities of improvement across environments."""
    options = aggregate_options(wanted, scoring, envs, baselines)
    with telling_warnings(), connect_to_url_or_files(url, data, dirs or ()) as client:
        path = client.plot_aggregate(
            output,
            format=format and format.value,
            by=by,
            normalize=normalize,
            table=table,
            width=width,
            note=note,
            **options,
        )
    tell(f"Wrote {path}")
