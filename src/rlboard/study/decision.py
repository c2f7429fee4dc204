"""What `decide` returns. Scores are in their own units whatever the goal, and every field is fit for JSON.

A study's file stores its decisions, so these names are a stored format, and a new field needs a default.
"""

from dataclasses import dataclass, field
from typing import Literal

StudyOutcome = Literal["continue", "winner", "equivalent", "undecided"]


@dataclass(frozen=True)
class Standing:
    """One variant at one look."""

    name: str
    seeds: int
    """How many were judged, with the failed ones. A baseline has 1."""
    failed: int
    mean: float | None
    """Failed seeds count as the look's `failure_score`. None if there is no score to go by."""
    low: float | None
    high: float | None
    """The mean's interval at the decision's `level`. None if the scores do not vary."""
    baseline: bool = False
    """A baseline's mean and interval are over its test episodes."""


@dataclass(frozen=True)
class Pair:
    """The test between two variants at one look."""

    a: str
    b: str
    difference: float
    """The mean of `a` minus that of `b`. With a baseline, it is over the test episodes."""
    low: float | None
    high: float | None
    """The difference's interval at the decision's `level`. None if nothing varies."""
    p: float | None
    """The two-sided p-value. A `paired` test has only its interval."""
    ahead: str | None
    """The one that is clearly better, if either is."""
    equivalent: bool
    """Whether the interval lies inside the margin, or all their scores are one value."""
    test: Literal["welch", "permutation", "paired"]
    doubted: bool = False
    """Whether Welch's test found a lead on under ten seeds that a permutation test did not confirm.
    The interval then leaves out 0, and yet neither is `ahead`."""


@dataclass(frozen=True)
class Drop:
    """When a variant left the study, and why."""

    name: str
    look: int
    seeds: int
    reason: Literal["beaten", "failed"]
    by: str | None
    """The rival that beat it."""
    text: str


@dataclass(frozen=True)
class Look:
    """One judging of the variants that were live until then."""

    number: int
    """From 1."""
    seeds: int
    variants: list[Standing]
    pairs: list[Pair]
    """Every pair of those variants, but for any whose whole batch failed."""
    dropped: list[Drop]
    remaining: list[str]
    failure_score: float | None
    """The worst score judged so far, which is what a failed seed counts as."""


@dataclass(frozen=True)
class Decision:
    """Where a study stands after every look that its scores allow."""

    outcome: StudyOutcome
    winner: str | None
    remaining: list[str]
    """The variants that have not been dropped, in the order given. It is empty if all failed."""
    text: str
    """The verdict, in one sentence."""
    cautions: list[str]
    """Sentences to show beside the verdict: failed seeds, and what so few seeds could have missed."""
    wanted: dict[str, int]
    """How many seeds each remaining variant needs in all for the next look. Empty once the study is over."""
    seeds_to_settle: int | None
    """If `undecided`: the fresh seeds of each with which one more look would settle it four times in five,
    were the differences as they seem. None if no number up to 10,000 would."""
    missed_failure_rate: float | None
    """The highest rate of failure that a remaining variant's seeds would all escape one time in twenty."""
    unused: dict[str, int]
    """How many of a variant's scores were not judged: those after its drop, the end, or the last look."""
    level: float = field(repr=False)
    """The two-sided level of every test and interval. It allows for all the looks and all the rivals."""
    schedule: list[int] = field(repr=False)
    """The seeds of each live variant at each look that was planned."""
    dropped: list[Drop] = field(repr=False)
    looks: list[Look] = field(repr=False)
