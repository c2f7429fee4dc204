"""Short labels that tell configurations apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from rlboard.app.index.grouping.groups import Group, GroupMember, digest
from rlboard.app.index.runs import Run
from rlboard.app.readers.settings.from_paths import without_seed
from rlboard.spec.resolve import default_interval

LONGEST_LABEL = 90
_COMFORTABLE_LENGTH = 56
_SHORTEST_NAME, _LONGEST_NAME = 20, 64
_LONGEST_KEY, _LONGEST_VALUE = 40, 28
_LONGEST_WRAPPERS = 48
_SHOWN_FIRST = ("search", "schedule", "wrappers")

Settings = Mapping[str, Any]


def shorten(text: str, most: int) -> str:
    """Cut a text to a length in the middle, since names often differ only at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _pair(key: str, value: str) -> str:
    longest = _LONGEST_WRAPPERS if key == "wrappers" else _LONGEST_VALUE
    if len(value) > longest:
        value = f"{value[: longest - 6]}…#{digest(value)[:4]}"
    return f"{shorten(key, _LONGEST_KEY)}={value}"


def _as_text(settings: Settings) -> dict[str, str]:
    """The settings as text, without an evaluation interval that merely follows from the number of steps."""
    extended = re.search(r"extended from (\d+)", str(settings.get("changes", "")))
    steps = int(extended[1]) if extended else settings.get("steps")
    texts = {key: _text(value) for key, value in settings.items()}
    if isinstance(steps, int) and settings.get("evaluation.every") == default_interval(steps):
        del texts["evaluation.every"]
    return texts


class _Differences:
    """Which settings tell each of some configurations from the others. The cost is linear in their number."""

    def __init__(self, configurations: Sequence[Settings]) -> None:
        self._texts = [_as_text(settings) for settings in configurations]
        keys = {key for texts in self._texts for key in texts}
        self._holders: dict[str, dict[str | None, set[int]]] = {}
        """For each setting that differs, and each of its values, the configurations that have that value."""
        for key in sorted(keys, key=lambda key: (key not in _SHOWN_FIRST, key != "steps", key)):
            holders = defaultdict(set)
            for place, texts in enumerate(self._texts):
                holders[texts.get(key)].add(place)
            if len(holders) > 1:
                self._holders[key] = holders
        self._usual = {key: self._commonest(holders) for key, holders in self._holders.items()}
        self._sums = [sum(hash((key, texts.get(key))) for key in self._holders) for texts in self._texts]
        self._without = Counter(
            self._all_but(key, place) for place in range(len(self._texts)) for key in self._holders
        )
        self._swept = {key for (key, _), uses in self._without.items() if uses > 1}
        """The settings in which some two configurations differ, and in nothing else."""

    @staticmethod
    def _commonest(holders: Mapping[str | None, set[int]]) -> list[str | None]:
        """The one value that more configurations have than any other, if there is one."""
        most = max(map(len, holders.values()))
        commonest = [value for value, places in holders.items() if len(places) == most]
        return commonest if len(commonest) == 1 else []

    def _all_but(self, key: str, place: int) -> tuple[str, int]:
        """A key that is the same for any two configurations that differ in nothing but this setting."""
        return key, self._sums[place] - hash((key, self._texts[place].get(key)))

    def _needed(self, place: int) -> Iterator[str]:
        """The settings in which one differs from its nearest neighbours, and enough more to rule out the
        rest.
        """
        texts = self._texts[place]
        alike = {key: holders[texts.get(key)] for key, holders in self._holders.items()}
        has_neighbour = {key for key in alike if self._without[self._all_but(key, place)] > 1}
        nearest = [key for key in alike if key in _SHOWN_FIRST or key in has_neighbour]
        yield from nearest
        remaining = set.intersection(*sorted((alike[key] for key in nearest), key=len)) if nearest else None
        others = sorted(
            alike.keys() - nearest, key=lambda key: (key not in texts, len(alike[key]), key != "steps", key)
        )
        for key in others:
            if remaining is not None and len(remaining) == 1:
                return
            narrowed = alike[key] if remaining is None else remaining & alike[key]
            if remaining is None or len(narrowed) < len(remaining):
                remaining = narrowed
                yield key

    def describe(self, place: int) -> str:
        """Describe one configuration by the settings that are needed, and then by swept or unusual ones."""
        texts = self._texts[place]
        needed = [key for key in self._needed(place) if key in texts]
        pairs = [_pair(key, texts[key]) for key in needed]
        others = [key for key in self._holders if key in texts and key not in needed]
        unusual = {key for key in others if texts[key] not in self._usual[key]}
        swept = [key for key in others if key in self._swept]
        for key in [*swept, *(key for key in others if key in unusual and key not in self._swept)]:
            if len(" ".join([*pairs, _pair(key, texts[key])])) > _COMFORTABLE_LENGTH:
                break
            pairs.append(_pair(key, texts[key]))
            unusual.discard(key)
        return " ".join([*pairs, f"+{len(unusual)} more"] if unusual else pairs)


def describe_differences(configurations: Mapping[str, Settings]) -> dict[str, str]:
    """For each configuration, the `name=value` pairs that tell it from the others, the most telling first."""
    differences = _Differences(list(configurations.values()))
    return {key: differences.describe(place) for place, key in enumerate(configurations)}


def describe_settings(configurations: Mapping[str, Settings]) -> dict[str, str]:
    """For each configuration, its algorithm and what tells it from that algorithm's other configurations."""
    by_algorithm: dict[str, dict[str, Settings]] = defaultdict(dict)
    for key, settings in configurations.items():
        by_algorithm[_text(settings.get("algorithm", ""))][key] = settings
    return {
        key: f"{shorten(algorithm, _LONGEST_NAME)} {pairs}".strip()
        for algorithm, alike in by_algorithm.items()
        for key, pairs in describe_differences(alike).items()
    }


def given_name(members: Iterable[GroupMember]) -> str | None:
    """The name that the user has given a configuration's runs, if they have one between them."""
    members = list(members)
    for source in ("renamed", "submitted", "configured"):
        runs = [member.run for member in members if member.named == source]
        names = Counter(run.name if source == "renamed" else name_without_member(run) for run in runs)
        if not names:
            continue
        name = min(names, key=lambda name: (-names[name], name))
        # Another tool's name often holds the seed or the time, so it counts only once it has been repeated.
        if names[name] > 1 or (len(names) == 1 and source != "configured") or source == "renamed":
            return shorten(name, _LONGEST_NAME)
    return None


def name_without_member(run: Run) -> str:
    """A run's name. For a member of a population, that is without its number."""
    return (run.name.rpartition(", member ")[0] or run.name) if run.search else run.name


def seed_suffix(run: Run) -> str:
    return "" if run.seed is None else f", seed {shorten(str(run.seed), 20)}"


def _repeated(labels: Mapping[str, str]) -> list[str]:
    """The keys of the labels that read the same as another."""
    read = {key: " ".join(label.casefold().split()) for key, label in labels.items()}
    uses = Counter(read.values())
    return [key for key, text in read.items() if uses[text] > 1]


def make_distinct(labels: Mapping[str, str]) -> dict[str, str]:
    """Cut labels to length, and add a digest of its key to each that would read the same as another."""
    distinct = dict(labels)
    for key, label in labels.items():
        if len(label) > LONGEST_LABEL:
            distinct[key] = f"{label[: LONGEST_LABEL - 1]}…"
    for length in (4, 12):
        for key in _repeated(distinct):
            distinct[key] = f"{labels[key][:LONGEST_LABEL]} #{digest(key)[:length]}".strip()
    return distinct


def _with_name(name: str, settings: str) -> str:
    """Join a name and settings. The settings tell it from others of that name, so the name is shortened."""
    if settings.startswith(name):
        return settings
    return f"{shorten(name, max(LONGEST_LABEL - len(settings) - 2, _SHORTEST_NAME))}: {settings}"


def label_configurations(
    names: Mapping[str, str | None], settings: Mapping[str, str], fallback: Mapping[str, str]
) -> dict[str, str]:
    """Label each configuration by the user's name for it, or else by its settings. A shared name gets both.

    Runs of which too little is known stand alone, and only the `fallback` tells them apart.
    """
    labels = {key: names[key] or settings[key] or fallback[key] for key in names}
    for key in _repeated(labels):
        if names[key] and settings[key]:
            labels[key] = _with_name(names[key] or "", settings[key])
    for key in _repeated(labels):
        if fallback[key] not in labels[key]:
            labels[key] = f"{fallback[key]}: {labels[key]}"
    return make_distinct(labels)


def _last_resort(group: Group) -> str:
    """The name of one of its runs, without the seed if it is also that of others."""
    name = group.first.run.name
    return (without_seed(name) or name) if len(group.members) > 1 else name


def label_groups(groups: Iterable[Group]) -> tuple[dict[str, str], dict[str, str]]:
    """Label the groups of one task. Returns their labels and their short settings, both by group id."""
    groups = sorted(groups, key=lambda group: (bool(group.first.run.confirms), group.id))
    # A group on fresh seeds goes by the label of the one that it repeats.
    originals: dict[str, Group] = {}
    for group in groups:
        originals.setdefault(group.first.configuration, group)
    settings = describe_settings({key: group.first.settings for key, group in originals.items()})
    labels = label_configurations(
        {key: given_name(group.members.values()) for key, group in originals.items()},
        settings,
        {key: shorten(_last_resort(group), _LONGEST_NAME) for key, group in originals.items()},
    )
    return (
        {group.id: labels[group.first.configuration] for group in groups},
        {group.id: settings[group.first.configuration] for group in groups},
    )


def label_runs(groups: Iterable[Group], group_labels: Mapping[str, str]) -> dict[str, str]:
    """Label each run, by id: with its name if no other has that, or else with its configuration and seed."""
    members = (member for group in groups for member in group.members.values())
    runs = {member.run.id: member.run for member in members if member.until is None}
    labels = {run.id: shorten(run.name, LONGEST_LABEL) for run in runs.values()}
    for run in map(runs.__getitem__, _repeated(labels)):
        seed = seed_suffix(run)
        labels[run.id] = shorten(group_labels[run.group], LONGEST_LABEL - len(seed)) + seed
    return make_distinct(labels)
