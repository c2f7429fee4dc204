"""Folders in which somebody's script left CSV or JSONL files, under any names."""

import re
from pathlib import Path

from rlboard.app.readers.aliases import KNOWN_KEYS
from rlboard.app.readers.configs import config_file, from_config, read_config
from rlboard.app.readers.formats.tail import peek_text
from rlboard.app.readers.guesses import complete_from_path
from rlboard.app.readers.protocol import Description, Listing, Source, Survey
from rlboard.app.readers.sources import is_held_out, known_sources

_MOST_FILES = 16
_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_NAMED_LIKE_A_LOG = re.compile(r"(logs?|metrics|progress|history|train(ing)?([_-]log)?|results?|scores)\.\w+")
_FIELD = re.compile(r"[^\"',;\t|{}:#\r\n]+")


def table_files(listing: Listing) -> dict[str, str]:
    """Each file that may be a table of results, and its format."""
    return {
        name: "csv" if lower == "progress.txt" else _FORMATS[lower[lower.rfind(".") :]]
        for lower, name in listing.files.items()
        if lower.endswith(tuple(_FORMATS)) or lower == "progress.txt"
    }


def _is_log(listing: Listing, name: str, beside_others: bool) -> bool:
    """A data set or a summary is not a run. A log names a step or a return, or at least looks the part."""
    looks_the_part = _NAMED_LIKE_A_LOG.fullmatch(name.lower()) or config_file(listing)
    if looks_the_part and not listing.folders and not beside_others:
        return True
    fields = {field.strip() for field in _FIELD.findall(peek_text(listing.path / name).lower())}
    wanted = KNOWN_KEYS | {key.lower() for key in listing.keys if key}
    # Among the folders of runs, a table of their results is a summary, whatever its columns.
    summary = (
        len(listing.folders) > 1 and not config_file(listing) and re.search("summary|results", name.lower())
    )
    return not summary and any(field in wanted or not wanted.isdisjoint(field.split()) for field in fields)


def all_sources(listing: Listing) -> list[Source]:
    """The well-known files, and after them any other logs."""
    known = known_sources(listing)
    used = {name for source in known for name in source.files}
    tables = [(name, kind) for name, kind in table_files(listing).items() if name not in used]
    logs = [log for log in tables[: 4 * _MOST_FILES] if _is_log(listing, log[0], bool(known))][:_MOST_FILES]
    # Beside other logs, one of evaluations must not be taken for training.
    return known + [
        Source(kind, (name,), prefix="eval/" if len(known) + len(logs) > 1 and is_held_out(name) else "")
        for name, kind in sorted(logs, key=lambda log: (is_held_out(log[0]), "train" not in log[0].lower()))
    ]


class ScriptReader:
    def survey(self, listing: Listing) -> Survey | None:
        sources = all_sources(listing)
        return Survey(sources, config_file(listing)) if sources else None

    def describe(self, folder: Path, survey: Survey) -> Description:
        warnings: list[str] = []
        run = from_config(folder, survey, read_config(folder, survey, warnings), survey.sources[0].format)
        run.warnings = warnings
        complete_from_path(run, folder)
        return run
