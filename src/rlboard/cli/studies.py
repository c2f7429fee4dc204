"""`studies`: listing studies, and showing or controlling one. Also what `submit` does with a study."""

from enum import StrEnum
from typing import Annotated, cast

import typer

from rlboard.cli.connecting import AnyClient, connect
from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, UrlOption
from rlboard.cli.output import (
    print_document,
    print_records,
    print_table,
    printable,
    progress_bar,
    tell,
    telling_warnings,
)
from rlboard.errors import InvalidInput, RlboardError
from rlboard.polling import Record, wait_for
from rlboard.study.tables import COLUMNS, StudyTable, rows_of, verdict_rows


class StudyAction(StrEnum):
    """What `studies ID` prints of a study, or does to it."""

    VERDICTS = "verdicts"
    VARIANTS = "variants"
    SEEDS = "seeds"
    LOOKS = "looks"
    PAIRS = "pairs"
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    NEXT = "next"
    DELETE = "delete"


_WITHOUT_TEXT = COLUMNS["verdicts"][:-1]
_ENDING = (StudyAction.PAUSE, StudyAction.CANCEL, StudyAction.DELETE)
_COMMANDS = (*_ENDING, StudyAction.RESUME, StudyAction.NEXT)


def _on(study: Record, env: str, text: str) -> str:
    return f"{env}: {text}" if len(study["envs"]) > 1 else text


def _wait(client: AnyClient, study: Record) -> Record:
    """Poll a study until it ends, with a progress bar, and tell of each look and each hindrance."""
    told = {_on(study, env, verdict["text"]) for env, verdict in study["verdicts"].items()}

    def show(records: list[Record]) -> None:
        [latest] = records
        bar.update(task, completed=latest["step"], total=latest["steps"])
        news = [_on(latest, env, verdict["text"]) for env, verdict in latest["verdicts"].items()]
        for text in [*news, latest["hindrance"]]:
            if text and text not in told:
                told.add(text)
                tell(text)

    with progress_bar() as bar:
        task = bar.add_task("training")
        return wait_for(client.study, [study], on_progress=show)[0]


def _tell_notes(study: Record) -> None:
    if study["hindrance"]:
        tell(study["hindrance"])
    for env, result in study["results"].items():
        for warning in result["warnings"]:
            tell(_on(study, env, warning))
        if result["best_run"]:
            tell(_on(study, env, f"The best weights are those of {result['best_run']}."))


def print_study(
    client: AnyClient, study: Record, wait: bool, output: Format, table: StudyTable | None = None
) -> None:
    """Print a study or one of its tables. With `wait`, do so once it has ended; fail unless it finished."""
    if wait:
        study = _wait(client, study)
    if output.is_document:
        from rlboard.tables.study import study_tables

        print_document(study_tables(study, table or "variants"), output)
    elif table is None and output is Format.JSON:
        print_records([study], output, ())
    elif table is None and output is Format.TABLE:
        print_records(verdict_rows(study), output, _WITHOUT_TEXT)
        for env, verdict in study["verdicts"].items():
            print(printable(_on(study, env, verdict["text"])))
    else:
        print_records(rows_of(study, table or "verdicts"), output, COLUMNS[table or "verdicts"])
    _tell_notes(study)
    if wait and study["state"] != "finished":
        raise RlboardError(f"{study['id']} {study['state']}")


def print_cost(cost: Record, output: Format) -> None:
    if output is Format.TABLE:
        amounts = [[name, *cost[name].values()] for name in ("runs", "steps", "seconds") if cost[name]]
        print_table(["", "least", "likely", "most"], amounts)
    else:
        print_records([cost], output, ())
    tell("\n".join([cost["text"], *cost["warnings"]]))


def studies(
    study_id: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Its id.", show_default=False)
    ] = None,
    action: Annotated[
        StudyAction | None, typer.Argument(help="What to print of it, or to do to it.", show_default=False)
    ] = None,
    project: Annotated[str | None, typer.Option(help="List only this project's studies.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return when the study has ended.")] = False,
    url: UrlOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List studies, or show or control one. `submit` starts them."""
    if project and study_id:
        raise InvalidInput("--project", "goes with the list, and not with one study")
    if wait and (study_id is None or action in _ENDING):
        raise InvalidInput("--wait", f"cannot go with {action}" if action else "needs a study's id")
    with connect(url, data, imports) as client:
        if study_id is None:
            with telling_warnings():
                found = client.studies(project)
            rows = found if output is Format.JSON else [row for study in found for row in verdict_rows(study)]
            print_records(rows, output, _WITHOUT_TEXT if output is Format.TABLE else COLUMNS["verdicts"])
        elif action is StudyAction.DELETE:
            client.delete_study(study_id)
            tell(f"Deleted {study_id} and its runs.")
        elif action not in _COMMANDS:
            print_study(client, client.study(study_id), wait, output, cast(StudyTable | None, action))
        else:
            command = client.next_look if action is StudyAction.NEXT else getattr(client, f"{action}_study")
            print_study(client, command(study_id), wait, output)
