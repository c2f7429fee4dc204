"""Deciding which run each of a folder's tables belongs to, from their names."""

import re
from collections import Counter
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from rlboard.app.readers.protocol import FILE, LogSource
from rlboard.app.readers.settings.from_paths import has_seed
from rlboard.naming.names import Label, Meaning, is_held_out

# Words that say what a file holds, and not which run it is of.
_ROLE_WORDS = re.compile(
    r"(?<![a-z0-9])(train(ing|er)?|eval(uations?|s)?|test(ing)?|val(id(ation)?)?|logs?|metrics?|progress"
    r"|history|results?|scores?|rew(ards?)?|returns?|loss(es)?|episodes?|episodic|steps?|stats|state|data"
    r"|curves?|learning|monitor|summary|per|mean|avg|average)(?![a-z0-9])",
    re.IGNORECASE,
)


class TableLog(NamedTuple):
    """A table that has been recognised as a log."""

    source: LogSource
    returns: Meaning | None
    """The meaning of its best column of returns."""
    run: str = ""
    """The part of its name that may identify its run."""
    header: str = ""
    """Its first line."""
    labels: frozenset[Label] = frozenset()
    """The labels, such as `seed`, by which its columns may tell runs apart."""

    @property
    def stem(self) -> str:
        return PurePath(self.source.files[0]).stem

    @property
    def is_held_out(self) -> bool:
        # A file with no header has its name in its key already.
        return not self.source.header and is_held_out(self.stem)

    @property
    def holds_seeds(self) -> bool:
        return bool(re.search(r"(?<![\w/])seed(?![\w/])", self.header, re.IGNORECASE))

    @property
    def preference(self) -> tuple[object, ...]:
        rank = self.returns.rank if self.returns else ()
        return self.returns is None, self.is_held_out, "train" not in self.stem.lower(), rank


def run_in_name(stem: str) -> str:
    """Remove words such as `train` and `log` from a file's name, leaving what identifies the run.

    A browser's `(1)` for a second download stays, since that file is another run's.
    """
    return re.sub(r"([-_. ])[-_. ]+", r"\1", _ROLE_WORDS.sub("", stem)).strip("-_. ")


def _run_names(logs: list[TableLog], beside_others: bool) -> set[str]:
    """Return the names that stand for runs of their own, or none if all files belong to one run."""
    with_return = [log for log in logs if log.returns]
    deciding = [log for log in with_return if not log.is_held_out] or with_return
    if not deciding and not beside_others:
        headers = Counter(log.header for log in logs if log.header)
        deciding = [log for log in logs if headers[log.header] > 1]
    deciding += [log for log in logs if log.holds_seeds and not log.is_held_out]
    runs = {log.run for log in deciding if log.run or not beside_others}
    is_chosen = any(
        FILE in (log.source.keys.seed, log.source.keys.config, log.source.keys.env) for log in logs
    )
    return runs if len(runs) > 1 or is_chosen or any(map(has_seed, runs)) else set()


def assign_runs(logs: list[TableLog], beside_others: bool) -> list[LogSource]:
    """Return a source for each log, with its run, in order of preference.

    Files of one run that would have the same keys get prefixes.
    """
    runs = _run_names(logs, beside_others)
    logs = [log if log.run in runs else log._replace(run="") for log in logs]
    files = Counter(log.run for log in logs)
    held_out = Counter(log.run for log in logs if log.is_held_out)
    alike = Counter((log.run, log.header) for log in logs if log.header and not log.returns)
    training = [log for log in logs if log.returns and not log.is_held_out]
    with_many_seeds = {log.run for log in training if log.labels & {"seed", "run"}}
    with_one_seed = {log.run for log in training} - with_many_seeds
    sources = []
    for log in sorted(logs, key=lambda log: log.preference):
        if log.is_held_out and held_out[log.run] == 1:
            prefix = "eval/" if files[log.run] > 1 or beside_others else ""
        else:
            prefix = f"{log.stem}/" if log.is_held_out or alike[log.run, log.header] > 1 else ""
        source = msgspec.structs.replace(log.source, run=log.run, prefix=prefix, held_out=log.is_held_out)
        is_of_one_seed = log.is_held_out and log.run in with_one_seed and (bool(log.run) or not runs)
        sources.append(msgspec.structs.replace(source, of_one_seed=is_of_one_seed))
    return sources
