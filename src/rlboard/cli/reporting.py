"""`report`: one HTML file for a reader who has no server."""

from contextlib import closing
from typing import Annotated

import typer

from rlboard.cli.options import DataOption, UrlOption
from rlboard.cli.output import tell, telling_warnings
from rlboard.cli.query_options import KeyOptions, option_name, with_query_options
from rlboard.cli.scanning import DirsOption, open_scanned, report_skipped
from rlboard.errors import InvalidInput
from rlboard.output_files import report_target, write_output
from rlboard.queries import RunQuery, Scoring


def _split(ids: list[str] | None) -> list[str]:
    return [id_ for joined in ids or () for id_ in joined.split(",") if id_]


@with_query_options
def report(
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The HTML file to write.")],
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", show_default=False)] = None,
    groups: Annotated[
        list[str] | None, typer.Option(metavar="ID,ID", help="Only these configurations.")
    ] = None,
    paths: Annotated[
        bool, typer.Option("--paths", help="Keep the names of folders, which are otherwise hidden.")
    ] = False,
    dirs: DirsOption = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Write a report of a project, a study or any runs, as one HTML file that needs no server or network."""
    target = report_target(output)
    if url:
        from rlboard.client import Client

        if local := [*(["dir"] if dirs else []), *keys.given()]:
            raise InvalidInput(
                option_name(local[0]), "cannot go with --url, since a server has its own folders"
            )
        with telling_warnings(), closing(Client(url)) as client:
            options = wanted.given() | scoring.given()
            client.report(target, _split(runs) or None, groups=_split(groups), paths=paths, **options)
    else:
        from rlboard.app.services.report.report import make_report

        with open_scanned(data, dirs, keys) as workspace:
            report_skipped(workspace)
            if not workspace.index.project_names:
                searched = ", ".join(map(str, dirs or [workspace.data.runs]))
                tell(f"No runs were found in {searched}. Name other runs with --data, --dir or --url.")
            page = make_report(workspace, wanted, scoring, _split(runs), _split(groups), paths)
        write_output(target, page.encode())
    tell(f"Wrote {target}")
