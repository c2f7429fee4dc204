"""Checking a `tpe` sweep at submission, and fixing everything that its later trials will be made from."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from rlboard.errors import InvalidInput
from rlboard.experiments.protocol import Templates
from rlboard.scripts.resolve import why_no_seeds
from rlboard.scripts.resolver import Resolver, find_script
from rlboard.scripts.script import Script, Scripts
from rlboard.search.default_space import default_space
from rlboard.search.plan import (
    Check,
    as_sweep_errors,
    check_count,
    check_no_credentials,
    check_one_meaning,
    default_name,
    resolve_point,
    values_to_check,
    with_parsed_choices,
)
from rlboard.search.space import Point, count_points, draw_point
from rlboard.search.tpe import RANDOM_TRIALS, next_trials
from rlboard.search.trial_configs import TEMPLATE_FIELDS, TrialConfigs, template_name, trial_templates
from rlboard.spec.limits import Limits
from rlboard.spec.pruning import PRUNING_SHARES
from rlboard.spec.resolve import Inspector
from rlboard.spec.run import RunConfig
from rlboard.spec.study import MAX_STUDY_RUNS
from rlboard.spec.sweep import MAX_RUNS, ClosingStudy, SweepSpec

DEFAULT_TRIALS, DEFAULT_PARALLEL = 30, 4
_COMPANIONS = 30


class TuningPlan(NamedTuple):
    """A `tpe` sweep that has passed its checks."""

    spec: SweepSpec
    """The spec, with its defaults filled in."""
    name: str
    templates: Templates
    steps: int
    """The steps of one run. If the algorithms or models have presets of different lengths, the most."""


def _check_names(spec: SweepSpec) -> None:
    for name, dimension in spec.space.items():
        if name == "steps":
            cause = "tpe would only learn that longer runs score more; fix base.steps, or use grid or random"
            raise InvalidInput("space.steps", cause)
        if name.startswith("env_kwargs."):
            cause = "makes a different task, and tpe cannot compare scores across tasks; use grid or random"
            raise InvalidInput(f"space.{name}", cause)
        if name in TEMPLATE_FIELDS and not dimension.choice:
            raise InvalidInput(f"space.{name}", "should be a choice")


def _templates(spec: SweepSpec, resolver: Resolver, check: Check, limits: Limits) -> Templates:
    """Resolve the base as it was given, and with each algorithm and model of the space."""
    varied = {name: spec.space[name].choice or [] for name in TEMPLATE_FIELDS if name in spec.space}
    points = [dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())]
    configs, facts = {}, {}
    for point in [{}, *points]:
        name = template_name(point)
        config = configs[name] = resolve_point(spec.base, point, resolver)[0]
        with as_sweep_errors(point):
            check(config)
            if config.env_kwargs != configs[template_name({})].env_kwargs:
                cause = "differ between the presets, so the trials would be on different tasks; give them"
                raise InvalidInput("env_kwargs", cause)
        if not config.script:
            facts[name] = resolver.facts_of(config)
    script = find_script(resolver.scripts, spec.base.algorithm)
    return trial_templates(spec.base, configs, facts, limits, script)


def _with_default_space(
    spec: SweepSpec, configs: TrialConfigs, resolver: Resolver, check: Check
) -> SweepSpec:
    def is_accepted(point: Point) -> bool:
        try:
            check(configs.of(point))
        except InvalidInput:
            return False
        return True

    facts = resolver.facts_of(configs.base)
    return spec.model_copy(update={"space": default_space(spec.base, configs.base, facts, is_accepted)})


def _check_values(spec: SweepSpec, configs: TrialConfigs, check: Check) -> None:
    """Refuse a value that no combination with the others seems to make acceptable.

    A value that is refused only in some combinations is allowed. The search then steers around those.
    """
    tested = {name: values_to_check(dimension) for name, dimension in spec.space.items()}
    if sum(map(len, tested.values())) > MAX_RUNS:
        raise InvalidInput("space", f"lists over {MAX_RUNS:,} values")
    random = np.random.default_rng(0)
    companions = [{name: values[end] for name, values in tested.items()} for end in (0, -1)]
    companions += [draw_point(spec.space, random) for _ in range(_COMPANIONS)]

    def error_of(point: Point) -> InvalidInput | None:
        try:
            with as_sweep_errors(point):
                check(configs.of(point))
        except InvalidInput as error:
            return error
        return None

    for name, values in tested.items():
        for value in values:
            errors = (error_of(others | {name: value}) for others in companions)
            if (first := next(errors)) and all(errors):
                raise first


def _check_scores(spec: SweepSpec, templates: list[RunConfig]) -> None:
    """Check that the trials' scores can be compared, and that there are evaluations to prune on."""
    if len({bool(config.evaluation.every) for config in templates}) > 1:
        raise InvalidInput("base.evaluation.every", "should be given, since only some presets evaluate")
    if not spec.prune:
        return
    if len(spec.base.seeds or ()) > 1:
        cause = "goes with one seed a trial, since pruning a trial's worst seeds would flatter its mean"
        raise InvalidInput("prune", cause)
    if len({config.steps for config in templates}) > 1:
        raise InvalidInput("prune", "needs trials of one length; give base.steps")
    if (spec.trials or 0) <= max(RANDOM_TRIALS, spec.parallel or 0):
        random = max(RANDOM_TRIALS, spec.parallel or 0)
        raise InvalidInput(
            "prune", f"needs more than {random} trials, since the random ones are never pruned"
        )
    for config in templates:
        latest = int(PRUNING_SHARES[-1] * config.steps)
        if not 0 < (config.evaluation.every or 0) <= latest:
            raise InvalidInput("prune", f"needs evaluations: set base.evaluation.every to at most {latest:,}")


def _check_study(study: ClosingStudy, limits: Limits) -> None:
    """Refuse now a closing study that could not start once the trials have been trained."""
    variants, seeds = study.top + 1, study.seeds
    if (most := variants * seeds.max) > MAX_STUDY_RUNS:
        cause = f"may come to {most:,} runs over all variants, and a study may have {MAX_STUDY_RUNS:,}"
        raise InvalidInput("study.seeds", cause)
    if (first := variants * (seeds.min or seeds.batch)) > limits.queue:
        cause = f"starts with {first:,} runs, and the queue holds {limits.queue:,} (RLBOARD_MAX_QUEUE)"
        raise InvalidInput("study.seeds", cause)


def _check_script(spec: SweepSpec, script: Script) -> None:
    """Refuse the parts of a tuning that a script cannot have."""
    problems = []
    if not spec.space:
        problems.append(("space", f"is required, since the script {script.name} has no default space"))
    if spec.prune:
        problems.append(("prune", f"cannot go with the script {script.name}, which cannot be stopped early"))
    if spec.study is not False and (cause := why_no_seeds(script)):
        problems.append(("study", f"should be false, since {cause}"))
    if problems:
        raise InvalidInput(*problems[0], problems[1:])


def _check_no_script_is_searched(spec: SweepSpec, scripts: Scripts) -> None:
    if "algorithm" not in spec.space:
        return
    for name in (spec.base.algorithm, *(spec.space["algorithm"].choice or ())):
        if script := find_script(scripts, name):
            cause = f"the script {script.name} may log another return than the rest, and tpe needs one score"
            raise InvalidInput("space.algorithm", f"{cause}; use grid or random, or a study")


def plan_tuning(
    spec: SweepSpec, inspect: Inspector, check: Check, limits: Limits, scripts: Scripts | None = None
) -> TuningPlan:
    """Check a `tpe` sweep, and fill in its defaults. `check` may refuse a run, as for its size."""
    resolver = Resolver(inspect, scripts or {})
    check_no_credentials(spec)
    _check_names(spec)
    check_one_meaning(spec)
    _check_no_script_is_searched(spec, resolver.scripts)
    if script := find_script(resolver.scripts, spec.base.algorithm):
        _check_script(spec, script)
    check_count("trials", spec.trials or DEFAULT_TRIALS, len(spec.base.seeds or [0]))
    templates = _templates(spec, resolver, check, limits)
    configs = TrialConfigs(templates)
    if spec.space:
        _check_values(spec, configs, check)
        spec = with_parsed_choices(spec, resolver)
    else:
        spec = _with_default_space(spec, configs, resolver, check)
    defaults: dict[str, Any] = {
        "trials": int(min(spec.trials or DEFAULT_TRIALS, count_points(spec.space))),
        "parallel": spec.parallel or DEFAULT_PARALLEL,
        "prune": bool(spec.prune),
        "study": ClosingStudy.parse({}) if spec.study is None else spec.study,
    }
    spec = spec.model_copy(update=defaults)
    if spec.study:
        _check_study(spec.study, limits)
    _check_scores(spec, list(templates.configs.values()))
    first_trials, refused, _ = next_trials(spec, 1, [], [], configs.why_refused)
    if not first_trials:
        raise InvalidInput("space", f"has hardly a point that a run would accept, since {refused[0].cause}")
    if not (script or configs.base.evaluation.every) and resolver.facts_of(configs.base).is_turn_based:
        cause = "cannot be 0 in a turn-based game, whose trials are scored on games against the opponent"
        raise InvalidInput("base.evaluation.every", cause)
    steps = max(config.steps for config in templates.configs.values())
    return TuningPlan(spec, spec.name or spec.base.name or default_name(spec), templates, steps)
