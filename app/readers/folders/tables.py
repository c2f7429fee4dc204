"""Deciding which of a folder's other files are logs, from their names and first rows."""

import re
from collections.abc import Iterable
from pathlib import PurePath

import msgspec

from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.table_runs import TableLog, assign_runs, run_in_name
from rlboard.app.readers.formats.tables.csv_header import MAX_HEADER_LINES, find_header, numbered_columns
from rlboard.app.readers.protocol import LogSource
from rlboard.app.readers.settings.config_files import CONFIG_NAMES, config_file
from rlboard.app.readers.settings.from_paths import has_seed
from rlboard.naming.conventions import CONVENTIONS
from rlboard.naming.names import EPISODE_KEYS, LABELS, Meaning, is_known, meaning_of, simple, step_rank

MAX_TABLES = 2_000
MAX_BYTES_WITHOUT_RETURN = 8 << 20
NOT_A_LOG = "none of its columns is known to be a step or a return"
EVALUATION_MONITOR = (
    "it is a monitor of evaluation episodes, which does not say at what step they were played"
)

_TABLES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_TEXTS = (".txt", ".log", ".dat")
_NOT_READ = {
    ".npy": "a NumPy array does not say which of its axes are steps and seeds; save it as CSV",
    ".npz": "of NumPy's archives only Stable-Baselines3's evaluations.npz is read; save it as CSV",
    **dict.fromkeys((".pkl", ".pickle"), "pickles are never loaded; save it as CSV"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "spreadsheets are not read; save it as CSV"),
    **dict.fromkeys(
        (".parquet", ".feather", ".h5", ".hdf5", ".mat"), "this format is not read; save it as CSV"
    ),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst"), "compressed files are not read; unpack it"),
}
_NAMED_LIKE_A_LOG = re.compile(r"logs?|metrics|progress|history|train(ing)?([_-]log)?|results?|scores")
_MENTIONS_RESULTS = re.compile(
    r"(?<![a-z])(logs?|train(ing)?)(?![a-z])|metric|progress|history|result|score|reward|return|curve|loss"
    r"|stats|eval|monitor|seed|trainer_state|tfevents"
)
_FIELD = re.compile(r"[^\"',;\t|{}:#\r\n\[\]]+")
_MAX_FIELDS = 20_000
_TENSORBOARD_EXPORT = re.compile(r"run[-_](?P<run>.*?)[-_]tag[-_](?P<tag>.+?) ?(?P<copy>\(\d+\))?")
_TRANSITION = {"action", "actions", "obs", "observation", "observations", "nextstate", "nextobs"}
_WANDB_TABLE = {"name", "state", "created", "runtime"}
_CHOSEN_RETURN = Meaning("train_return", ())


class _NotALog(Exception):
    """A file is not a log.

    The argument is the reason to show, and there is none if it does not look like one.
    """


def table_format(name: str) -> str | None:
    """Return the format in which a file would be read, or None if it cannot be a table."""
    path = PurePath(name.lower())
    if path.name in CONFIG_NAMES:
        return None
    if path.suffix in _TEXTS:
        return "csv"
    return "json" if path.suffix == ".json" else _TABLES.get(path.suffix)


def _best_return(fields: Iterable[str], by_episode: bool = False) -> Meaning | None:
    meanings = filter(None, (meaning_of(field, by_episode) for field in fields))
    returns = (meaning for meaning in meanings if meaning.canonical in ("train_return", "eval_return"))
    return min(returns, key=lambda meaning: meaning.rank, default=None)


def is_json_lines(text: str) -> bool:
    """Whether the start of a `.json` file has an object on each line."""
    return bool(re.match(r"\{.*\}\s*\n\{", text))


def _fields(text: str) -> set[str]:
    """Return every piece of the text that could be the name of a column or a key."""
    found = {field.strip() for field in _FIELD.findall(text)[:_MAX_FIELDS]}
    fields = {field for field in found if 0 < len(field) <= 200 and field[0] not in "-0123456789"}
    # W&B's export has the run's name before each key.
    fields |= {field.rpartition(" - ")[2] for field in found if " - " in field}
    first_line = text.lstrip("# ").partition("\n")[0]
    return fields if re.search("[,;\t|]", first_line) else fields | set(first_line.split())


def _headerless_metric(listing: Listing, source: LogSource, text: str) -> TableLog | None:
    """Recognise the files of d3rlpy and TorchRL, which have no header and are named for their one metric."""
    columns = numbered_columns(text.splitlines(keepends=True)[:20]) if source.format == "csv" else None
    stem = PurePath(source.files[0]).stem
    if columns and len(columns.names) == 3 and listing.named("params.json"):
        # d3rlpy names its evaluation returns after the evaluator that plays in the environment.
        aliases = (("eval_return", stem),) if stem in ("environment", "evaluation") else ()
        source = msgspec.structs.replace(source, header=("epoch", "step", stem), aliases=aliases)
        return TableLog(source, _CHOSEN_RETURN if aliases else _best_return([stem]))
    if columns and len(columns.names) == 2 and "scalars/" in listing.below:
        key = listing.below.partition("scalars/")[2] + stem
        return TableLog(msgspec.structs.replace(source, header=("step", key)), _best_return([key]))
    return None


def _as_log(source: LogSource, text: str, fields: set[str]) -> TableLog:
    stem, names = PurePath(source.files[0]).stem, set(map(simple, fields))
    run, exported = run_in_name(stem), _TENSORBOARD_EXPORT.fullmatch(stem)
    if exported:
        run = exported["run"].strip(".") + (exported["copy"] or "")
    if exported or ("value" in names and _best_return([stem])):
        source = msgspec.structs.replace(source, metric=exported["tag"] if exported else stem)
    # With a column for each seed, the file's name is the metric's too.
    others = [source.metric, stem if any(map(has_seed, fields)) else ""]
    returns = _best_return([*fields, *others], by_episode=not names.isdisjoint(EPISODE_KEYS))
    for convention in CONVENTIONS:
        if convention.summary_columns and fields.issuperset(convention.summary_columns):
            aliases = (("eval_return", convention.summary_columns[0]),)
            source, returns = msgspec.structs.replace(source, aliases=aliases), _CHOSEN_RETURN
    header = text.partition("\n")[0] if source.format == "csv" else ""
    labels = {LABELS[name] for name in names & LABELS.keys()}
    if source.keys.seed or any(map(has_seed, fields)):
        labels.add("seed")
    return TableLog(source, returns, run, header, frozenset(labels))


def _is_chosen(source: LogSource, text: str, fields: set[str]) -> bool:
    """Whether the user has named one of its columns."""
    chosen = [key for key in (source.keys.step, source.keys.returns) if key]
    if source.format == "csv" and any(map(str.isdigit, chosen)) and numbered_columns(text.splitlines()[:20]):
        return True
    return not set(map(simple, fields)).isdisjoint(map(simple, chosen))


def _ends_in_rows_of_numbers(text: str) -> bool:
    lines = text.splitlines()[1:MAX_HEADER_LINES]
    return len(lines) > 1 and all(numbered_columns([line]) for line in lines[-3:-1])


def _check_other_text(log: TableLog, text: str, fields: set[str]) -> None:
    """Raise `_NotALog` unless the file shows both a step and a return.

    Most `.json`, `.txt` and `.log` files are something else.
    """
    is_named_like_one = _MENTIONS_RESULTS.search(log.stem.lower())
    if log.source.format == "csv":
        header = find_header(text.splitlines(keepends=True)[:MAX_HEADER_LINES], is_known)
        if header is None or not all(re.fullmatch(r"[^:=]{0,80}", name) for name in header.names):
            if _ends_in_rows_of_numbers(text):
                raise _NotALog(NOT_A_LOG)
            raise _NotALog("it is not a table with a header") if is_named_like_one else _NotALog
        fields = set(header.names)
    has_step = bool(log.source.metric) or any(step_rank(field) is not None for field in fields)
    has_rows = log.source.format != "json" or "[" in text
    if has_rows and has_step and (log.returns or "log_history" in fields):
        return
    if not (is_named_like_one or _ends_in_rows_of_numbers(text) or (has_rows and (has_step or log.returns))):
        raise _NotALog
    raise _NotALog(
        "it lacks a known step or a known return" if has_rows else "it has no rows, only a summary"
    )


def _check_table(listing: Listing, log: TableLog, text: str, fields: set[str], beside_others: bool) -> None:
    has_config, stem = bool(config_file(listing)), log.stem.lower()
    subfolders = [folder for folder in listing.folders if not folder.startswith(".")]
    if (_NAMED_LIKE_A_LOG.fullmatch(stem) or has_config) and not subfolders and not beside_others:
        return
    if len(subfolders) > 1 and not has_config and re.search("summary|results", stem):
        raise _NotALog("among the folders of runs, it seems to be a summary of them")
    if not log.returns and all(step_rank(field) is None for field in fields):
        has_no_header = numbered_columns(text.splitlines()[:20]) is not None
        raise _NotALog("it has no header to say what its columns are" if has_no_header else NOT_A_LOG)


def _examine(listing: Listing, name: str, kind: str, beside_others: bool) -> TableLog:
    """Look at the start of a file, and return it as a log or raise `_NotALog`."""
    if name.lower().endswith("monitor.csv"):
        raise _NotALog(EVALUATION_MONITOR)
    text = listing.peek(name)
    if kind == "json" and is_json_lines(text):
        kind = "jsonl"
    source = LogSource(kind, (name,), keys=listing.keys(name))
    if log := _headerless_metric(listing, source, text):
        return log
    fields = _fields(text)
    log, names = _as_log(source, text, fields), set(map(simple, fields))
    if _is_chosen(source, text, fields):
        return log._replace(returns=_CHOSEN_RETURN)
    is_table = PurePath(name.lower()).suffix in _TABLES or name.lower().endswith("progress.txt")
    if not is_table:
        _check_other_text(log, text, fields)
    if not log.returns and listing.size(name) > MAX_BYTES_WITHOUT_RETURN:
        megabytes = MAX_BYTES_WITHOUT_RETURN >> 20
        raise _NotALog(f"it is over {megabytes} MB, and none of its columns is known to be a return")
    if names >= _WANDB_TABLE:
        raise _NotALog(
            "it is W&B's table of runs, which has no curves; export a chart, or watch the wandb folder"
        )
    has_episodes = "episode" in names or _best_return(names - {"reward", "rewards"})
    if names & _TRANSITION and not has_episodes:
        raise _NotALog("it has observations or actions, so it seems to be a data set of transitions")
    if is_table:
        _check_table(listing, log, text, fields, beside_others)
    return log


def _why_not_read(name: str) -> str | None:
    """Return the reason for a file that looks like a log but is in a format that is not read."""
    path = PurePath(name.lower())
    holds_a_table = PurePath(path.stem).suffix in (*_TABLES, ".json")
    looks_like_a_log = _MENTIONS_RESULTS.search(path.stem) or holds_a_table or path.suffix == ".npy"
    return _NOT_READ.get(path.suffix) if looks_like_a_log else None


def _is_unrelated(name: str) -> bool:
    """Whether it is a JSON or text file whose name does not suggest results."""
    path = PurePath(name.lower())
    return path.suffix not in _TABLES and not _MENTIONS_RESULTS.search(path.stem)


def _priority(name: str) -> tuple[bool, bool, bool]:
    """Return a sort key that puts first the files whose names suggest that they hold returns."""
    stem = PurePath(name.lower()).stem
    is_named_for_them = re.search("reward|return|score", stem) or _NAMED_LIKE_A_LOG.fullmatch(stem)
    return not is_named_for_them, _is_unrelated(name), "loss" in stem


def table_sources(listing: Listing, known: list[LogSource]) -> list[LogSource]:
    """Return the logs beside the `known` ones. Other files that look like logs are noted as unread."""
    used = {name for source in known for name in source.files}
    names = [name for name in listing.files.values() if name not in used]
    unread, logs = listing.findings.unread, []
    unread |= {name: reason for name in names if (reason := _why_not_read(name))}
    tables = [
        (name, kind) for name in names if (kind := table_format(name)) and not (known and _is_unrelated(name))
    ]
    too_many = f"only {MAX_TABLES:,} tables of a folder are read"
    left_out = set(sorted((name for name, _ in tables), key=_priority)[MAX_TABLES:])
    for name, kind in tables:
        if name in left_out:
            if not _is_unrelated(name):
                unread[name] = too_many
            continue
        try:
            logs.append(_examine(listing, name, kind, bool(known)))
        except _NotALog as reason:
            if reason.args:
                unread[name] = str(reason)
    return assign_runs(logs, bool(known))
