"""Choosing a study's score on one environment, and checking that its variants can be compared on it."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

from rlboard.credentials import hide_credentials, without_credentials
from rlboard.nested import flatten
from rlboard.queries import Scoring
from rlboard.spec.measures import BY_RETURN, Criterion, key_of_metric, measure_of_metric
from rlboard.spec.run import RunConfig
from rlboard.spec.validation import quote
from rlboard.spec.wrappers import as_plain, describe_wrappers, wrapped_time_limit

EQUAL_LENGTHS = 1.1
"""Numbers of steps within this ratio count as equal, as on a board."""

Configs = Mapping[str, RunConfig]
"""The variants on one environment, by name."""


class Mismatch(NamedTuple):
    """Why a variant cannot take part. `field` is one of its run's spec, or "" for the whole variant."""

    variant: str
    field: str
    cause: str


def _trained(configs: Configs) -> dict[str, RunConfig]:
    return {name: config for name, config in configs.items() if not config.baseline}


def _usual(criteria: list[Criterion]) -> Criterion:
    """What more than half of the variants choose their weights on, or else the highest return."""
    return next((one for one, uses in Counter(criteria).items() if 2 * uses > len(criteria)), BY_RETURN)


def settled_scoring(asked: Scoring, configs: Configs) -> Scoring:
    """Fill in the metric and the goal as a board does. With a baseline, the score is that of the test.

    With a script the metric may stay open, since only its runs will show which return it logs.
    """
    trained = _trained(configs).values()
    criteria = [config.evaluation.criterion for config in trained]
    metric, usual = asked.rank_by, _usual(criteria)
    has_script = any(config.script for config in trained)
    if metric is None and (asked.is_test or not has_script):
        are_evaluated = 2 * sum(bool(config.evaluation.every) for config in trained) >= len(trained)
        metric = usual.metric if are_evaluated or asked.is_test else "train_return"
    on_measure = [criterion for criterion in criteria if criterion.measure == measure_of_metric(metric)]
    scoring = dataclasses.replace(asked, rank_by=metric, goal=asked.goal or _usual(on_measure).goal)
    if scoring.is_test:
        return dataclasses.replace(scoring, score="test", rank_by=scoring.test_metric)
    return scoring


def _flat(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flatten(without_credentials(values)) if value is not None}


def settings_of(config: RunConfig) -> dict[str, Any]:
    """What a run trains, by dotted name. Runs with the same settings are seeds of one configuration."""
    settings = config.model_dump(include={"algorithm", "model", "steps", "env_kwargs", "evaluation", "stop"})
    settings |= {
        "info": {key: rule for key, rule in config.info.items() if rule != "last"},
        "wrappers": ", ".join(describe_wrappers(as_plain(config.wrappers))) or None,
        "schedule": [stage.model_dump() for stage in config.schedule] or None,
        "init_from": config.initial_weights.sha256[:12] if config.initial_weights else None,
        "algorithm_code": config.code.algorithm,
        "wrapper_code": config.code.wrappers,
    }
    return _flat(config.params) | _flat(settings)


def _conditions(config: RunConfig, scoring: Scoring) -> dict[str, Any]:
    """All that decides which episodes a run's score comes from, by the field of its spec."""
    evaluation, metric = config.evaluation, scoring.rank_by or ""
    held_out = evaluation.test_env_kwargs if scoring.is_test else None
    conditions = {
        f"env_kwargs.{key}": value for key, value in _flat(config.env_kwargs | (held_out or {})).items()
    }
    conditions["wrappers"] = wrapped_time_limit(as_plain(config.wrappers))
    conditions["evaluation.opponent"] = evaluation.opponent
    conditions[""] = (config.code.test_environment if scoring.is_test else None) or config.code.environment
    if scoring.is_test:
        conditions["evaluation.test_options"] = evaluation.test_options
        conditions["evaluation.test_episodes"] = evaluation.test_episodes
    elif not metric.startswith("train_") and evaluation.every:
        conditions["evaluation.episodes"] = evaluation.episodes
    if key := key_of_metric(metric):
        conditions[f"info.{key}"] = config.info.get(key, "last")
    return conditions


def _why_unlike(field: str, own: Any, other: Any, other_name: str, config: RunConfig) -> tuple[str, str]:
    """The field to blame for one difference between the conditions of two variants, and the cause."""
    if not field:
        return "", f"has another version of the environment's code or data than {other_name}, so another task"
    values = ["unset" if value is None else quote(hide_credentials(value)) for value in (own, other)]
    differs = f"is {values[0]}, and for {other_name} {values[1]}"
    if field == "wrappers":
        return field, f"its time limit {differs}, so the two are on different tasks"
    if field.startswith("env_kwargs."):
        key = field.removeprefix("env_kwargs.")
        if key in _flat(config.evaluation.test_env_kwargs or {}) and key not in _flat(config.env_kwargs):
            field = f"evaluation.test_{field}"
        advice = "to compare them on one, give both the same evaluation.test_env_kwargs, and the score test"
        return field, f"{differs}, so the two are on different tasks; {advice}"
    return field, f"{differs}, so their scores cannot be compared; give all variants the same"


def _unlike(configs: Configs, scoring: Scoring) -> Iterator[Mismatch]:
    conditions = {name: _conditions(config, scoring) for name, config in configs.items()}
    first, *others = sorted(configs, key=lambda name: (configs[name].script, configs[name].baseline))
    for name in others:
        ours, theirs = conditions[name], conditions[first]
        fields = [field for field in ours | theirs if ours.get(field) != theirs.get(field)]
        # A variant with no evaluation is told so by itself, and other data follows from other arguments.
        if "evaluation.episodes" not in ours.keys() & theirs.keys():
            fields = [field for field in fields if field != "evaluation.episodes"]
        if configs[name].script:
            # Which code a script makes its environment from is not known.
            fields = [field for field in fields if field]
        for field in [field for field in fields if field] or fields:
            yield Mismatch(
                name, *_why_unlike(field, ours.get(field), theirs.get(field), first, configs[name])
            )


def _unscored_script(name: str, config: RunConfig, scoring: Scoring) -> Iterator[Mismatch]:
    if scoring.is_test:
        cause = "is a script, whose weights rlboard cannot test, as the score test and a baseline require"
        yield Mismatch(name, "", cause)
    if scoring.budget and 0 < config.steps < scoring.budget:
        yield Mismatch(name, "steps", f"is {config.steps:,}, short of the budget of {scoring.budget:,}")


def _unscored(configs: Configs, scoring: Scoring) -> Iterator[Mismatch]:
    metric = scoring.rank_by or ""
    for name, config in configs.items():
        if config.script:
            yield from _unscored_script(name, config, scoring)
            continue
        if scoring.is_test and not config.evaluation.test_episodes:
            yield Mismatch(name, "evaluation.test_episodes", f"is 0, which leaves no {metric} to rank on")
        if config.baseline:
            continue
        if (metric.startswith("eval_") or metric == "pct_oracle") and not config.evaluation.every:
            advice = "evaluate every variant, or use the score test, or rank_by train_return"
            yield Mismatch(name, "evaluation.every", f"is 0, which leaves no {metric} to rank on; {advice}")
        if scoring.budget and config.steps < scoring.budget:
            yield Mismatch(name, "steps", f"is {config.steps:,}, short of the budget of {scoring.budget:,}")
        every, budget = config.evaluation.every, scoring.budget
        is_cut = budget is not None and budget < config.steps and metric.startswith("eval_")
        if is_cut and every and budget and 10 * (budget % every) >= budget:
            cause = f"is {every:,}, so no evaluation falls in the last tenth of the budget"
            yield Mismatch(name, "evaluation.every", cause)


def _repeated(configs: Configs) -> Iterator[Mismatch]:
    settings = {name: (settings_of(config), config.code.environment) for name, config in configs.items()}
    for first, second in combinations(configs, 2):
        if settings[first] == settings[second]:
            cause = f"is the same configuration as {first}, once defaults and presets are filled in"
            yield Mismatch(second, "", cause)


def mismatches(configs: Configs, scoring: Scoring) -> list[Mismatch]:
    """All that keeps these variants from being compared under a `settled_scoring`."""
    if not configs:
        return []
    return [*_unscored(configs, scoring), *_unlike(configs, scoring), *_repeated(configs)]


def _script_cautions(trained: Configs, scoring: Scoring) -> Iterator[str]:
    scripts = [name for name, config in trained.items() if config.script]
    if not scripts or len({(config.algorithm, config.code.algorithm) for config in trained.values()}) < 2:
        return
    yield (
        f"A script makes its own environment and measures its own returns ({', '.join(scripts)}). rlboard "
        "cannot check that all variants have the same task, scale of rewards and way of counting steps."
    )
    if scoring.rank_by in (None, "train_return"):
        yield (
            "The variants are judged on train_return, unless rank_by is left out and all log eval_return. "
            "train_return includes exploration, which costs some algorithms more than others."
        )
    if not scoring.budget and (unsaid := [name for name in scripts if not trained[name].steps]):
        yield f"It is not known how long {', '.join(unsaid)} will train. A budget would fix one length."


def cautions(configs: Configs, scoring: Scoring) -> Iterator[str]:
    """What a reader of the verdict should know of how the variants differ."""
    trained = _trained(configs)
    yield from _script_cautions(trained, scoring)
    steps = {name: config.steps for name, config in trained.items() if config.steps}
    if steps and not scoring.budget and max(steps.values()) > EQUAL_LENGTHS * min(steps.values()):
        each = ", ".join(f"{name} {amount:,}" for name, amount in steps.items())
        yield f"The variants train for unequal steps: {each}. A budget would compare them at one length."
    if len(criteria := {config.evaluation.criterion for config in trained.values()}) > 1:
        each = ", ".join(sorted(map(str, criteria)))
        yield f"The variants choose their best weights on different things: {each}."
    if not scoring.is_test and (stopping := [name for name, config in trained.items() if config.stop]):
        yield (
            f"Runs of {', '.join(stopping)} may stop early, and then count with their score at that point. "
            "Stopping on a good evaluation flatters that score, and does not flatter the score test."
        )
    if scoring.score in ("max", "window") and str(scoring.rank_by).startswith("eval_"):
        counts = {config.steps // (config.evaluation.every or 1) for config in trained.values()}
        if max(counts) > 1.1 * min(counts):
            yield f"The score {scoring.score} favours the variant that has the most evaluations."
