"""Deciding what a table's columns mean, from their names and its first rows. Start at `plan_layout`."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.resumes import is_at_start
from rlboard.app.readers.formats.tables.reshape import (
    find_metric_names,
    find_phases,
    with_named_values,
    with_phase_prefixes,
)
from rlboard.app.readers.formats.tables.table import Rows, Table
from rlboard.app.readers.protocol import OWN_WRITERS, Keys, ReadRequest
from rlboard.credentials import holding_credentials
from rlboard.naming.names import (
    LABELS,
    PLAIN_STEP_KEYS,
    ROW,
    TIME_KEYS,
    WANDB_STEP,
    WORKER_KEYS,
    is_return,
    meaning_of,
    simple,
    step_rank,
    unit_of,
)

SAMPLE_ROWS = 500
_MAX_COLUMNS_EXAMINED = 200
_MIN_STEPS_OF_A_CURVE = 5
_MAY_BE_LENGTHS = PLAIN_STEP_KEYS | {"frames", "envsteps"}
_REWARD_OF_A_STEP = ("reward", "rewards")


class TableLayout(msgspec.Struct, omit_defaults=True):
    """The role of each special column in a table. All other numeric columns are metrics."""

    step: str | None = None
    returns: str | None = None
    """The return that shows where one launch ends and the next begins."""
    counter: str | None = None
    """A column of episodes or iterations, beside the step."""
    rows_are: Literal["points", "episodes", "transitions"] = "points"
    """What one row is.

    With `episodes` the step column holds each one's length. With `transitions` a row is one step.
    """
    unordered: bool = False
    """Whether the steps go back too often for resumes to be the reason."""
    out_of_order: set[str] = set()
    """Returns that are never taken to be resumed. If the main return is one, no key is."""
    labels: dict[str, str] = {}
    """The columns that tell runs apart, each with what it says: a `names.Label`, or a parameter's name."""
    constants: dict[str, str] = {}
    """Columns with one value so far, which may yet turn out to be parameters."""
    phases: str | None = None
    """The column that says whether a row is from training or from evaluation."""
    metric_names: str | None = None
    """The column that names each row's metric, in a table in the long format."""


def find_key(keys: Iterable[str], wanted: str | None) -> str | None:
    """Return the key that matches `wanted`, exactly or else ignoring letter case and separators."""
    if not wanted:
        return None
    alike = [key for key in keys if simple(key) == simple(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def main_return(keys: Sequence[str], chosen: str | None) -> str | None:
    """Return the user's choice of return, or else the best of training, or else the best of evaluation."""
    meanings = {key: meaning for key in keys if is_return(key) and (meaning := meaning_of(key, True))}
    by_preference = sorted(
        meanings, key=lambda key: (meanings[key].canonical != "train_return", meanings[key])
    )
    return find_key(keys, chosen) or next(iter(by_preference), None)


def step_keys(keys: Iterable[str]) -> list[str]:
    """Return the keys that may be the step, best first."""
    ranks = {key: rank for key in keys if (rank := step_rank(key)) is not None}
    return sorted(ranks, key=ranks.__getitem__)


def reshaped(table: Table, layout: TableLayout, request: ReadRequest) -> Table:
    """Return the table with a column for each metric, and a prefix for each phase other than training."""
    table = with_named_values(table, layout.metric_names, request.source.metric)
    return with_phase_prefixes(table, layout.phases, {*layout.labels, *layout.constants})


def group_codes(columns: Iterable[Rows], count: int) -> Rows:
    """Give each row a number that stands for its combination of the columns' codes."""
    groups = np.zeros(count, np.int64)
    for codes in columns:
        groups = np.unique(groups * (codes.max(initial=0) + 2) + codes + 1, return_inverse=True)[1]
    return groups


class _Sample:
    """The first rows that have a step and the return."""

    def __init__(self, table: Table, rows: Rows, step: NDArray[np.float64]) -> None:
        self.table, self.rows, self.step = table, rows, step[rows]

    def codes(self, key: str) -> Rows:
        return self.table.categories(key).codes[self.rows]

    def groups(self, keys: Iterable[str]) -> Rows:
        return group_codes(map(self.codes, keys), len(self.rows))

    def neighbours(self, keys: Iterable[str]) -> tuple[Rows, Rows]:
        """Return the rows that have a next row in their run, and those next rows. `keys` tell runs apart."""
        groups = self.groups(keys)
        order = np.argsort(groups, kind="stable")
        is_same_run = np.diff(groups[order]) == 0
        return order[:-1][is_same_run], order[1:][is_same_run]

    def changes(self, values: NDArray[np.float64] | Rows, keys: Iterable[str]) -> NDArray[np.float64]:
        """Return the differences from each row to the next one of the same run."""
        earlier, later = self.neighbours(keys)
        return np.asarray(values[later] - values[earlier], np.float64)

    def changes_of(self, key: str, keys: Iterable[str]) -> NDArray[np.float64]:
        return self.changes(self.table.dense(key)[self.rows], keys)

    def is_a_metric(self, key: str) -> bool:
        """Whether it has too many different numbers to be a parameter, which is quick to tell."""
        distinct = np.unique(self.table.dense(key)[self.rows])
        return len(distinct) > 1 and 2 * len(distinct) > len(self.rows)

    def starts_with_each_value(self, codes: Rows) -> bool:
        """Whether the steps start again for each value, as they do for a parameter and not for a schedule."""
        first_steps = self.step[np.unique(codes, return_index=True)[1]]
        return bool(np.all(is_at_start(first_steps, self.step.min(), self.step.max())))


def _choose_step(table: Table, rows: Rows, chosen: str | None) -> str | None:
    """Return the best step key that the rows with the return have."""
    if found := find_key(table.numeric_keys, chosen):
        return found
    if chosen == ROW:
        return ROW
    candidates = step_keys(table.numeric_keys)
    if WANDB_STEP in candidates and np.array_equal(table.dense(WANDB_STEP), np.arange(len(table))):
        # This step only counts the calls of `wandb.log`, so it comes last.
        candidates.sort(key=lambda key: key == WANDB_STEP)
    counts = {key: np.count_nonzero(np.isfinite(table.dense(key)[rows])) for key in candidates}
    most = max(counts.values(), default=0)
    return next((key for key in candidates if 2 * counts[key] > most), next(iter(candidates), None))


def _counter(table: Table, step: str | None) -> str | None:
    """Return the best column that counts something coarser than the step does."""
    others = step_keys(table.numeric_keys)
    if step and unit_of(step) == "steps":
        return next((key for key in others if unit_of(key) != "steps"), None)
    if step and unit_of(step) == "episodes":
        # Not `iteration`, by which scripts also number the repeats of a whole experiment.
        return next((key for key in others if simple(key) in ("epoch", "update", "generation")), None)
    return None


def _chosen_labels(table: Table, keys: Keys) -> dict[str, str]:
    chosen = [(keys.seed, "seed"), (keys.env, "env"), *((name, "config") for name in keys.config_columns)]
    labels = {}
    for name, label in chosen:
        if key := find_key(table.all_keys, name):
            as_configuration = "algorithm" if LABELS.get(simple(key)) == "algorithm" else f"={key}"
            labels[key] = as_configuration if label == "config" else label
    return labels


def _is_curriculum(sample: _Sample, key: str, others: list[str]) -> bool:
    """Whether each value follows the one before for good while the steps go on, as in a curriculum."""
    has_curves = len(np.unique(sample.step)) >= _MIN_STEPS_OF_A_CURVE
    if not has_curves or 4 * np.count_nonzero(sample.changes(sample.step, others) < 0) > len(sample.rows):
        # A table of final scores has a row for each run, and their budgets may happen to rise.
        return False
    codes, runs = sample.codes(key), sample.groups(others)
    is_new = sample.changes(codes, others) != 0
    pairs = len(np.unique(sample.groups([*others, key])))
    if not is_new.any() or np.count_nonzero(is_new) > pairs - len(np.unique(runs)):
        return False
    goes_back = (sample.changes(sample.step, others)[is_new] < 0).any()
    # Runs whose rows are sorted by step follow one another too, but they all begin at the start.
    first_steps = sample.step[np.unique(codes, return_index=True)[1]]
    at_start = np.count_nonzero(is_at_start(first_steps, sample.step.min(), sample.step.max()))
    return bool(not goes_back and 2 * (at_start - 1) < len(first_steps) - 1)


def _varies_only_between_returns(sample: _Sample, key: str) -> bool:
    """Whether only rows between the returns vary it, as a `model` of losses or an evaluation's `seed`."""
    of_returns = set(sample.codes(key).tolist()) - {-1}
    between = set(sample.table.categories(key).codes[sample.rows[0] : sample.rows[-1]].tolist()) - {-1}
    return len(of_returns) < 2 and between > of_returns and bool((np.diff(sample.step) >= 0).all())


def _changes_within_a_run(sample: _Sample, key: str, others: list[str]) -> bool:
    has_several_values = len(set(sample.codes(key).tolist()) - {-1}) > 1
    if has_several_values and (np.diff(sample.step) > 0).all():
        return True
    may_be_stages = has_several_values and LABELS[simple(key)] != "algorithm"
    if may_be_stages and (_is_curriculum(sample, key, []) or _is_curriculum(sample, key, others)):
        return True
    return _varies_only_between_returns(sample, key)


def _named_labels(sample: _Sample, chosen: dict[str, str], of_one_seed: bool) -> dict[str, str]:
    """Return the columns whose names, such as `seed` or `task`, and whose values both tell runs apart."""
    named = {key: LABELS[simple(key)] for key in sample.table.all_keys if simple(key) in LABELS}
    labels = dict(chosen)
    for key, label in list(named.items()):
        if key in chosen:
            continue
        is_parallel_env = label == "env" and key not in sample.table.texts
        is_episodes_seed = of_one_seed and label in ("seed", "run") and np.ptp(sample.codes(key)) > 0
        others = [other for other in {**named, **chosen} if other != key]
        if is_parallel_env or is_episodes_seed or _changes_within_a_run(sample, key, others):
            del named[key]
        else:
            labels[key] = f"={key}" if label == "config" or label in labels.values() else label
    return labels


def _may_be_parameter(key: str) -> bool:
    return (
        step_rank(key) is None
        and not meaning_of(key, True)
        and simple(key) not in {*TIME_KEYS, *WORKER_KEYS, *LABELS}
    )


def _puts_steps_in_order(sample: _Sample, layout: TableLayout, keys: list[str]) -> bool:
    """Whether steps that fall or repeat no longer do once these columns also tell runs apart."""
    before = sample.changes(sample.step, layout.labels)
    after = sample.changes(sample.step, [*layout.labels, *keys])
    mends_falls = (before < 0).any() and (after >= 0).all()
    mends_repeats = 4 * np.count_nonzero(before == 0) >= len(before) > 0 and (after > 0).all()
    return bool(mends_falls or mends_repeats) and 2 * len(after) >= len(sample.rows)


def _add_parameters(sample: _Sample, layout: TableLayout) -> None:
    """Add the columns of any other name that tell runs apart, such as `lr` in the table of a sweep."""
    keys = [key for key in sample.table.all_keys if key not in layout.labels and key != layout.returns]
    varying = {}
    for key in list(filter(_may_be_parameter, keys))[:_MAX_COLUMNS_EXAMINED]:
        if sample.is_a_metric(key):
            continue
        categories = sample.table.categories(key)
        codes = categories.codes[sample.rows]
        distinct = np.unique(codes)
        if distinct[-1] >= 0 and holding_credentials({key: categories.names[distinct[-1]]}):
            continue
        if len(distinct) == 1 and distinct[0] >= 0:
            layout.constants[key] = categories.names[distinct[0]]
        elif distinct[0] >= 0 and 2 * len(distinct) <= len(codes) and sample.starts_with_each_value(codes):
            varying[key] = codes
    if not varying:
        return
    if _puts_steps_in_order(sample, layout, list(varying)):
        needed = list(varying)
        # Drop the columns that are not needed, first those with a value for each run, such as a host name.
        for key in sorted(varying, key=lambda key: -len(np.unique(varying[key]))):
            fewer = [other for other in needed if other != key]
            if _puts_steps_in_order(sample, layout, fewer):
                needed = fewer
        layout.labels |= {key: f"={key}" for key in needed}
    runs = len(np.unique(sample.groups(layout.labels)))
    for key, codes in varying.items():
        # Each run has one value, which it shares with some other.
        if not sample.changes(codes, layout.labels).any() and len(np.unique(codes)) < runs:
            layout.labels[key] = f"={key}"


def _counts_for_each_worker(sample: _Sample, layout: TableLayout) -> bool:
    """Whether the step goes back only from one worker's row to another's."""
    workers = [key for key in sample.table.all_keys if simple(key) in WORKER_KEYS]
    rises = sample.changes(sample.step, [*layout.labels, *workers])
    return bool(workers) and 2 * len(rises) >= len(sample.rows) and bool((rises > 0).all())


def _reward_of_each_step(sample: _Sample, layout: TableLayout, keys: Keys) -> str | None:
    """Return the column of rewards, if the table has a row for each step of each episode."""
    if layout.counter is None or unit_of(layout.counter) != "episodes":
        return None
    episodes = sample.changes_of(layout.counter, layout.labels)
    within = sample.changes(sample.step, layout.labels)[episodes == 0]
    if len(within) <= np.count_nonzero(episodes > 0) or not (within == 1).all():
        return None
    if simple(layout.returns or "") in _REWARD_OF_A_STEP:
        return layout.returns
    reward = next((key for key in sample.table.numeric_keys if simple(key) in _REWARD_OF_A_STEP), None)
    if reward is None or layout.returns is None or keys.returns:
        return None
    # A column such as `total_reward` may be only the sum so far, and no return until the episode ends.
    rewards = sample.table.dense(reward)[sample.rows][sample.neighbours(layout.labels)[1]]
    gains = sample.changes_of(layout.returns, layout.labels)
    return reward if np.allclose(gains[episodes == 0], rewards[episodes == 0], atol=0.02) else None


def _are_lengths(sample: _Sample, layout: TableLayout) -> bool:
    """Whether the step column holds each row's length.

    A running total only rises, and a length also falls.
    """
    name, changes = simple(layout.step or ""), sample.changes(sample.step, layout.labels)
    if name not in _MAY_BE_LENGTHS or _counts_for_each_worker(sample, layout):
        return False
    if layout.counter is None or unit_of(layout.counter) != "episodes":
        falls = np.count_nonzero(changes < 0)
        is_named_so = name == "steps" or (name.endswith("s") and layout.counter is not None)
        return bool(is_named_so and falls > 3 and 0.25 < falls / len(changes) < 0.75)
    episodes = sample.changes_of(layout.counter, layout.labels)
    changes = changes[episodes > 0]
    rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
    if rises or falls:
        return bool(4 * falls >= rises)
    # Either all episodes are equally long, or they are those of evaluations.
    return len(changes) > 0 and name.endswith("s") and not (episodes < 0).any()


def _classify_rows(sample: _Sample, layout: TableLayout, keys: Keys) -> None:
    if reward := _reward_of_each_step(sample, layout, keys):
        layout.rows_are, layout.returns = "transitions", reward
    elif _are_lengths(sample, layout):
        layout.rows_are = "episodes"
    else:
        changes = sample.changes(sample.step, layout.labels)
        falls = np.count_nonzero(changes < 0)
        layout.unordered = bool((falls > 3 and 4 * falls > len(changes)) or 1 < falls == len(changes))


def plan_layout(table: Table, request: ReadRequest) -> TableLayout:
    """Work out the layout from the first rows of a file."""
    if request.writer in OWN_WRITERS:
        return TableLayout(step="step")
    layout, keys = TableLayout(), request.keys
    if request.writer != "ray":
        layout.phases, layout.metric_names = find_phases(table), find_metric_names(table)
    named = {key: "" for key in table.all_keys if simple(key) in LABELS} | _chosen_labels(table, keys)
    table = reshaped(table, msgspec.structs.replace(layout, labels=named), request)
    layout.returns = main_return(table.numeric_keys, keys.returns)
    rows = table.rows_with(layout.returns) if layout.returns else np.arange(len(table))
    layout.step = _choose_step(table, rows, keys.step)
    layout.counter = _counter(table, layout.step)
    if request.writer == "ray":
        layout.counter = find_key(table.numeric_keys, "training_iteration") if layout.counter else None
        return layout
    layout.labels = _chosen_labels(table, keys)
    step = np.zeros(len(table)) if layout.step == ROW else table.dense(layout.step)
    rows = rows[np.isfinite(step[rows])]
    if len(rows):
        sample = _Sample(table, rows, step)
        layout.labels = _named_labels(sample, layout.labels, request.source.of_one_seed)
        if not keys.config and layout.step != ROW:
            _add_parameters(sample, layout)
        _classify_rows(sample, layout, keys)
    return layout
