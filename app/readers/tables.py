"""Which of a folder's tables are logs, and which run each belongs to."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from rlboard.app.readers.configs import CONFIG_NAMES, config_file
from rlboard.app.readers.formats.csv_header import MOST_LINES_ABOVE, find_header, numbered_columns
from rlboard.app.readers.guesses import has_seed
from rlboard.app.readers.listing import Listing
from rlboard.app.readers.protocol import FILE, Source
from rlboard.naming.names import Meaning, is_held_out, is_known, is_return, meaning_of, simple, step_rank

MAX_TABLES = 2_000
MAX_BYTES_WITHOUT_RETURN = 8 << 20
NOT_A_LOG = "none of its columns is known to be a step or a return"

_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_ONLY_IF_NAMED = {".txt": "csv", ".log": "csv", ".dat": "csv", ".json": "json"}
_NOT_READ = {
    ".npy": "a NumPy array does not say which of its axes are steps and seeds; save it as CSV",
    ".npz": "of NumPy's archives only Stable-Baselines3's evaluations.npz is read; save it as CSV",
    ".pkl": "pickles are never loaded; save it as CSV",
    ".pickle": "pickles are never loaded; save it as CSV",
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "spreadsheets are not read; save it as CSV"),
    **dict.fromkeys(
        (".parquet", ".feather", ".h5", ".hdf5", ".mat"), "this format is not read; save it as CSV"
    ),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst"), "compressed files are not read; unpack it"),
}
_NAMED_LIKE_A_LOG = re.compile(r"logs?|metrics|progress|history|train(ing)?([_-]log)?|results?|scores")
_MENTIONS_RESULTS = re.compile(
    r"(?<![a-z])logs?(?![a-z])|metric|progress|history|result|score|reward|return|curve|loss|stats|eval|monitor"
    r"|seed|trainer_state|tfevents"
)
_FIELD = re.compile(r"[^\"',;\t|{}:#\r\n\[\]]+")
_MOST_FIELDS = 20_000
# They say what a file holds, and not which run it is of.
_ROLE_WORDS = re.compile(
    r"(?<![a-z0-9])(train(ing|er)?|eval(uations?|s)?|test(ing)?|val(id(ation)?)?|logs?|metrics?|progress|history"
    r"|results?|scores?|rewards?|returns?|loss(es)?|episodes?|episodic|stats|state|data|curves?|learning|monitor"
    r"|summary|per|mean|avg|average)(?![a-z0-9])",
    re.IGNORECASE,
)
_TENSORBOARD_EXPORT = re.compile(r"run[-_](?P<run>.*?)[-_]tag[-_](?P<tag>.+)")
_TRANSITION = {"action", "actions", "obs", "observation", "observations", "nextstate", "nextobs"}


class _Log(NamedTuple):
    source: Source
    returns: Meaning | None
    """The best of the returns that it has."""
    run: str
    """What its name says of its run."""

    @property
    def preference(self) -> tuple[object, ...]:
        name = self.source.files[0].lower()
        return (
            self.returns is None,
            is_held_out(name),
            "train" not in name,
            self.returns and self.returns.rank,
        )


def _best_return(names: Iterable[str]) -> Meaning | None:
    meanings = (meaning_of(name, by_episode=True) for name in names if is_return(name))
    return min(filter(None, meanings), key=lambda meaning: meaning.rank, default=None)


def run_in_name(stem: str) -> str:
    return re.sub(r"([-_. ])[-_. ]+", r"\1", _ROLE_WORDS.sub("", stem)).strip("-_. ")


def table_format(name: str) -> str | None:
    """The format in which a file would be read, if it is a table at all."""
    path = PurePath(name.lower())
    if path.name in CONFIG_NAMES:
        return None
    if path.suffix in _ONLY_IF_NAMED and _MENTIONS_RESULTS.search(path.stem):
        return _ONLY_IF_NAMED[path.suffix]
    return _FORMATS.get(path.suffix)


def is_json_lines(text: str) -> bool:
    """Whether the start of a `.json` file has an object on each line."""
    lines = text.split("\n", 2)[:2]
    return len(lines) > 1 and all(line[:1] == "{" for line in lines)


def _fields(text: str) -> set[str]:
    fields = {field.strip() for field in _FIELD.findall(text)[:_MOST_FIELDS]}
    named = {field for field in fields if len(field) <= 200 and field[-1:] and not field[0].isdigit()}
    # W&B's export has the run's name before each key, and a header may be set apart by spaces.
    return (
        named
        | {field.rpartition(" - ")[2] for field in named}
        | set(text.lstrip("# ").partition("\n")[0].split())
    )


def _without_header(listing: Listing, source: Source, text: str) -> Source | None:
    """d3rlpy and TorchRL write a file for each metric, named for it."""
    columns = numbered_columns(text.splitlines(keepends=True)[:20])
    stem = PurePath(source.files[0]).stem
    if columns is None:
        return None
    if len(columns.names) == 3 and listing.named("params.json"):
        return msgspec.structs.replace(source, header=("epoch", "step", stem))
    if len(columns.names) == 2 and listing.below.endswith("scalars/"):
        return msgspec.structs.replace(source, header=("step", stem))
    return None


def _examine(listing: Listing, name: str, kind: str, beside_others: bool) -> _Log | str:
    """The log, or the reason why it is not taken for one."""
    keys, stem, text = listing.keys(name), PurePath(name).stem, listing.peek(name)
    kind = "jsonl" if kind == "json" and is_json_lines(text) else kind
    source = Source(kind, (name,), keys=keys)
    if kind == "csv" and (headerless := _without_header(listing, source, text)):
        return _Log(headerless, _best_return([stem]), "")
    fields = _fields(text)
    names, run = set(map(simple, fields)), run_in_name(stem)
    if "value" in names and names & {"step", "steps"}:
        exported = _TENSORBOARD_EXPORT.fullmatch(stem)
        metric = exported["tag"] if exported else stem if is_return(stem) else ""
        source, fields = msgspec.structs.replace(source, metric=metric), fields | {metric}
        run = exported["run"].strip(".") if exported else run
    chosen = [key for key in (keys.step, keys.returns) if key]
    numbered = kind == "csv" and any(map(str.isdigit, chosen)) and numbered_columns([text.partition("\n")[0]])
    is_chosen = bool(numbered) or not names.isdisjoint(map(simple, chosen))
    returns = _best_return(fields | ({stem} if any(map(has_seed, fields)) else set()))
    log = _Log(source, Meaning("train_return", ()) if is_chosen else returns, run)
    if is_chosen:
        return log
    if not returns and listing.size(name) > MAX_BYTES_WITHOUT_RETURN:
        return (
            f"it is over {MAX_BYTES_WITHOUT_RETURN >> 20} MB, and none of its columns is known to be a return"
        )
    has_episodes = any(is_return(name) and name not in ("reward", "rewards") for name in names)
    if names & _TRANSITION and not has_episodes and "episode" not in names:
        return "it has observations or actions, so it seems to be a data set of transitions"
    is_plain_table = PurePath(name.lower()).suffix in _FORMATS or name.lower().endswith("progress.txt")
    if not is_plain_table:
        return _other_text(log, text, fields)
    has_config = bool(config_file(listing))
    subfolders = [folder for folder in listing.folders if not folder.startswith(".")]
    if (_NAMED_LIKE_A_LOG.fullmatch(stem.lower()) or has_config) and not subfolders and not beside_others:
        return log
    if len(subfolders) > 1 and not has_config and re.search("summary|results", stem.lower()):
        return "among the folders of runs, it seems to be a summary of them"
    return log if returns or any(map(is_known, fields)) else NOT_A_LOG


def _other_text(log: _Log, text: str, fields: set[str]) -> _Log | str:
    """A `.json`, `.txt` or `.log` file is mostly something else, so it must show both a step and a return."""
    if log.source.format == "csv":
        header = find_header(text.splitlines(keepends=True)[:MOST_LINES_ABOVE], is_known)
        if header is None or not all(re.fullmatch(r"[^:=]{0,80}", name) for name in header.names):
            return "it is not a table with a header"
        fields = set(header.names)
    elif log.source.format == "json" and "[" not in text:
        return "it holds no lists, so it seems to be a summary"
    has_step = any(step_rank(field) is not None for field in fields)
    if has_step and (any(map(is_return, fields)) or "log_history" in fields):
        return log
    return "it does not have both a known step and a known return"


def _with_runs(logs: list[_Log], beside_others: bool) -> list[Source]:
    """Files with returns are runs of their own, where their names differ in more than what they hold."""
    held_out = {log.source for log in logs if is_held_out(PurePath(log.source.files[0]).name)}
    with_return = [log for log in logs if log.returns]
    training = [log for log in with_return if log.source not in held_out]
    runs = {log.run for log in training or with_return if not beside_others or log.run}
    by_choice = any(FILE in (keys.seed, keys.config, keys.env) for keys in (log.source.keys for log in logs))
    if len(runs) < 2 and not by_choice and not any(map(has_seed, runs)):
        runs = set()
    is_all_held_out = not beside_others and len(held_out) == len(logs)
    sources = []
    for log in sorted(logs, key=lambda log: log.preference):
        run = log.run if log.run in runs else ""
        prefix = ""
        if log.source in held_out and not (is_all_held_out and (runs or len(logs) == 1)):
            others = sum(each.source in held_out and each.run not in runs for each in logs) > 1
            prefix = f"{PurePath(log.source.files[0]).stem}/" if others and not run else "eval/"
        sources.append(
            msgspec.structs.replace(log.source, run=run, prefix=prefix, held_out=log.source in held_out)
        )
    return sources


def table_sources(listing: Listing, known: list[Source]) -> list[Source]:
    """The logs beside the `known` files. Whatever else looks like one is noted as unread."""
    used = {name for source in known for name in source.files}
    unread, logs = listing.findings.unread, []
    tables = [
        (name, kind) for name in listing.files.values() if name not in used and (kind := table_format(name))
    ]
    for name, kind in tables[:MAX_TABLES]:
        if name.lower().endswith("monitor.csv"):
            unread[name] = (
                "it is a monitor of evaluation episodes, which does not say at what step they were played"
            )
        elif isinstance(found := _examine(listing, name, kind, bool(known)), str):
            unread[name] = found
        else:
            logs.append(found)
    unread |= {
        name: f"only the first {MAX_TABLES:,} tables of a folder are read" for name, _ in tables[MAX_TABLES:]
    }
    for lower, name in listing.files.items():
        path = PurePath(lower)
        looks_like_a_log = _MENTIONS_RESULTS.search(path.stem) or PurePath(path.stem).suffix in _FORMATS
        if name not in used and path.suffix in _NOT_READ and (looks_like_a_log or path.suffix == ".npy"):
            unread[name] = _NOT_READ[path.suffix]
    return _with_runs(logs, bool(known))
