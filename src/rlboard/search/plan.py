"""Turning a sweep's spec into its runs, and refusing a space that holds values which a run would refuse."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rlboard.credentials import hide_credentials
from rlboard.errors import InvalidInput
from rlboard.scripts.resolver import Resolver, find_script
from rlboard.scripts.script import Scripts
from rlboard.search.space import Point, count_points, distinct_points, draw_point, from_unit, grid_points
from rlboard.spec.changes import changeable
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.replay import TWO_MEANINGS, mixes_meanings
from rlboard.spec.resolve import Inspector
from rlboard.spec.run import MAX_STAGES, Membership, RunConfig, RunSpec
from rlboard.spec.schedules import is_linear
from rlboard.spec.sweep import MAX_RUNS, Dimension, SweepSpec
from rlboard.spec.unstored import unstored_defaults

DEFAULT_TRIALS, DEFAULT_POPULATION, DEFAULT_INTERVALS = 10, 4, 8
FIELDS = ("algorithm", "model", "steps")
"""What a grid or random search may vary besides parameters and `env_kwargs.NAME`."""

Check = Callable[[RunConfig], None]


class SweepPlan(NamedTuple):
    """The runs that a sweep will queue, each with its point of the search space."""

    spec: SweepSpec
    """The spec, with its defaults filled in."""
    name: str
    points: list[Point]
    configs: list[RunConfig]


def _field_of(name: str) -> str:
    return name if name in FIELDS or name.startswith("env_kwargs.") else f"params.{name}"


@contextmanager
def as_sweep_errors(point: Point) -> Iterator[None]:
    """Rename the fields in a run's errors to where they are in the sweep's spec."""
    searched = {_field_of(name): f"space.{name}" for name in point}
    float_fields = {_field_of(name) for name, value in point.items() if isinstance(value, float)}

    def sweep_field(field: str) -> str:
        found = (name for prefix, name in searched.items() if f"{field}.".startswith(f"{prefix}."))
        return next(found, f"base.{field}".rstrip("."))

    def explain(field: str, cause: str) -> str:
        if field in float_fields and cause.startswith("should be a whole number"):
            cause += "; use int_uniform or choice"
        # Which parameters there are depends on these two.
        deciding = " with ".join(str(point[name]) for name in ("algorithm", "model") if name in point)
        return f"for {deciding}: {cause}" if deciding and field.startswith("params.") else cause

    try:
        yield
    except InvalidInput as error:
        first, *more = dict.fromkeys(
            (sweep_field(field), explain(field, cause)) for field, cause in error.problems
        )
        raise InvalidInput(*first, more) from error


def resolve_point(base: RunSpec, point: Point, resolver: Resolver, **more: Any) -> list[RunConfig]:
    fields = base.model_dump(exclude_unset=True) | more
    for name, value in point.items():
        if is_linear(base.params.get(name)):
            # The searched value takes the place of the number, and the schedule stays.
            fields["params"] = {f"{name}_schedule": "linear"} | fields["params"]
        section, _, key = _field_of(name).partition(".")
        fields[section] = {**fields.get(section, {}), key: value} if key else value
    with as_sweep_errors(point):
        script = find_script(resolver.scripts, fields.get("algorithm"))
        if script and "steps" in point and "steps" not in script.used:
            cause = f"cannot be searched, since the command of {script.name} has no {{steps}}"
            raise InvalidInput("steps", cause)
        return resolver.resolve(RunSpec.parse(fields))


def check_base(base: dict[str, Any], resolver: Resolver) -> None:
    """Check the base run alone, so that its mistakes can be shown even when the space is wrong."""
    with as_sweep_errors({}):
        resolver.resolve(RunSpec.parse(base))


def values_to_check(dimension: Dimension) -> list[Any]:
    """Every choice, or else a range's ends and two values inside it, which an integer field would refuse."""
    return dimension.choice or [from_unit(dimension, fraction) for fraction in (0, 1, 2**-0.5, 3**-0.5)]


def check_count(field: str, points: float, seeds: int) -> None:
    if points * seeds > MAX_RUNS:
        size = f"{points:,.0f} configurations on {seeds} seeds"
        raise InvalidInput(field, f"gives {size}, and a sweep may have {MAX_RUNS:,} runs")


def _check_trials(spec: SweepSpec) -> None:
    seeds = len(spec.base.seeds or [0])
    if spec.trials:
        check_count("trials", spec.trials, seeds)
        return
    for name, dimension in spec.space.items():
        if not (dimension.choice or dimension.int_uniform):
            raise InvalidInput(f"space.{name}", "a grid needs a choice of values, or int_uniform")
    check_count("space", count_points(spec.space), seeds)


def _trials(spec: SweepSpec) -> list[Point]:
    if spec.trials:
        return distinct_points(spec.space, spec.trials, np.random.default_rng([spec.seed, 0]))
    return list(grid_points(spec.space))


def check_one_meaning(spec: SweepSpec) -> None:
    """Refuse to give one value to algorithms in which it would mean different things."""
    if "algorithm" not in spec.space or not mixes_meanings(spec.space["algorithm"].choice or ()):
        return
    cause = "means one thing in ppo and a2c, and another in the off-policy algorithms; sweep them apart"
    for name in TWO_MEANINGS:
        if name in spec.space or name in spec.base.params:
            raise InvalidInput(f"space.{name}" if name in spec.space else f"base.params.{name}", cause)


def with_parsed_choices(spec: SweepSpec, resolver: Resolver) -> SweepSpec:
    """Replace each choice that is a number as text, such as YAML's `1e-4`, with the number."""
    first_values = {name: values_to_check(dimension)[0] for name, dimension in spec.space.items()}

    def read(name: str, value: Any) -> Any:
        if not (isinstance(value, str) and value.lstrip("+-.")[:1].isdigit()):
            return value
        return resolve_point(spec.base, first_values | {name: value}, resolver, seeds=None)[0].params.get(
            name, value
        )

    space = dict(spec.space)
    for name, dimension in spec.space.items():
        if dimension.choice and _field_of(name).startswith("params."):
            choice = [read(name, value) for value in dimension.choice]
            space[name] = Dimension.parse({"choice": choice}, within=f"space.{name}")
    return spec.model_copy(update={"space": space})


def _check_population(spec: SweepSpec, config: RunConfig) -> int:
    """Check what only PBT and PB2 require, and return the interval between selections."""
    if spec.base.seeds:
        raise InvalidInput(
            "base.seeds", "members are not seeds; to repeat a population, give the sweep another seed"
        )
    if spec.base.schedule:
        raise InvalidInput("base.schedule", "cannot be given, since a population finds its own schedule")
    can_change = changeable({*config.params, *unstored_defaults(config.algorithm, config.model)})
    for name, dimension in spec.space.items():
        if name not in can_change:
            advice = f"these can: {', '.join(can_change)}"
            cause = f"cannot change while a run trains, as it must in a population; {advice}"
            raise InvalidInput(f"space.{name}", cause)
        if any(map(is_linear, dimension.choice or ())):
            advice = f"give numbers, and set base.params.{name}_schedule to linear"
            raise InvalidInput(f"space.{name}", f"cannot hold a schedule in a population; {advice}")
        if name == "ent_coef" and any(str(value).startswith("auto") for value in dimension.choice or ()):
            raise InvalidInput("space.ent_coef", "cannot change between 'auto' and a number")
    if config.stop:
        raise InvalidInput("base.stop", "cannot go with a population, whose members wait for one another")
    if "gradient_steps" in spec.space and config.params.get("utd"):
        raise InvalidInput("space.gradient_steps", "would have no effect, since utd is set")
    # In less than a rollout nothing is learned, and the new parameters would be credited with noise.
    rollout_steps = 1 if "buffer_size" in config.params else config.params.get("n_steps", 1)
    rollout = config.params["n_envs"] * rollout_steps
    least = max(rollout, math.ceil(config.steps / MAX_STAGES))
    interval = spec.interval or max(least, math.ceil(config.steps / DEFAULT_INTERVALS))
    if not least <= interval < config.steps:
        bound = f"{least:,}, which is one rollout" if least == rollout else f"{least:,}"
        raise InvalidInput("interval", f"should be at least {bound}, and under the {config.steps:,} steps")
    return interval


def _burn_in(spec: SweepSpec, config: RunConfig, interval: int) -> int:
    """The step before which nobody copies. By default, a third of the steps in which members learn."""
    last_round = (config.steps - 1) // interval * interval
    if spec.burn_in is not None:
        if spec.burn_in > last_round:
            cause = f"should be at most {last_round:,}, the step of the last selection, or nobody would copy"
            raise InvalidInput("burn_in", cause)
        return spec.burn_in
    starts: int = config.params.get("learning_starts", 0)
    if starts >= last_round:
        cause = (
            f"should be under {last_round:,}, the step of the last selection, or members would be compared "
            "before they have learned; lower it, or give more steps or a shorter interval"
        )
        raise InvalidInput("base.params.learning_starts", cause)
    return min(starts + math.ceil((config.steps - starts) / 3), last_round)


def _rule(spec: SweepSpec, interval: int) -> dict[str, Any]:
    """What tells a population's group from that of truncation in every round, which has no such keys."""
    rule: dict[str, Any] = {}
    if spec.burn_in and spec.burn_in > interval:
        rule["first_selection"] = math.ceil(spec.burn_in / interval) * interval
    if spec.selection != "truncation":
        rule["selection"] = spec.selection
    return rule


def _describe(dimension: Dimension) -> str:
    [(kind, values)] = dimension.model_dump(exclude_none=True).items()
    return f"{kind}[{','.join(map(str, values))}]"


def _plan_population(
    spec: SweepSpec, sweep_id: str, name: str, resolver: Resolver, check: Check
) -> SweepPlan:
    random, size = np.random.default_rng([spec.seed, 0]), spec.population or DEFAULT_POPULATION
    points = [draw_point(spec.space, random) for _ in range(size)]
    example = resolve_point(spec.base, points[0], resolver)[0]
    interval = _check_population(spec, example)
    rule = {"burn_in": _burn_in(spec, example, interval), "selection": spec.selection or "clear_lead"}
    spec = spec.model_copy(update={"population": size, "interval": interval, **rule})
    if spec.base.evaluation.every == 0:
        facts = resolver.inspect(EnvSpec.of(spec.base), spec.base.resources.env_seconds)
        if facts.is_turn_based:
            cause = (
                "cannot be 0 in a turn-based game, whose members are selected on games against the opponent"
            )
            raise InvalidInput("base.evaluation.every", cause)
    evaluation = spec.base.evaluation.model_dump(exclude_unset=True)
    if evaluation.get("every") is None:
        evaluation["every"] = interval
    space = {name: _describe(dimension) for name, dimension in spec.space.items()}
    search = {"method": spec.method, "population": size, "interval": interval, "space": space}
    search |= _rule(spec, interval)
    first = spec.seed * size if spec.base.seed is None else spec.base.seed
    configs = []
    for member, point in enumerate(points):
        [config] = resolve_point(
            spec.base, point, resolver, seed=(first + member) % 2**32, evaluation=evaluation
        )
        with as_sweep_errors(point):
            check(config)
        membership = Membership(id=sweep_id, member=member, interval=interval, search=search)
        configs.append(config.model_copy(update={"name": f"{name}, member {member}", "sweep": membership}))
    return SweepPlan(spec, name, points, configs)


def _check_test_values(spec: SweepSpec, resolver: Resolver, check: Check) -> None:
    tested = {name: values_to_check(dimension) for name, dimension in spec.space.items()}
    if sum(map(len, tested.values())) > MAX_RUNS:
        raise InvalidInput("space", f"lists over {MAX_RUNS:,} values")
    first_values = {name: values[0] for name, values in tested.items()}
    for point in (first_values | {name: value} for name, values in tested.items() for value in values):
        config = resolve_point(spec.base, point, resolver, seeds=None)[0]
        with as_sweep_errors(point):
            check(config)


def default_name(spec: SweepSpec) -> str:
    searched = spec.space["algorithm"].choice if "algorithm" in spec.space else None
    algorithms = "/".join(map(str, searched or [spec.base.algorithm]))
    return f"{spec.method} of {algorithms} on {spec.base.env}"


def check_no_credentials(spec: SweepSpec) -> None:
    for field, dimension in spec.space.items():
        if hide_credentials(dimension.choice, field) != dimension.choice:
            raise InvalidInput(f"space.{field}", "is a credential, and runs are never told apart by one")


def plan(
    spec: SweepSpec, sweep_id: str, inspect: Inspector, check: Check, scripts: Scripts | None = None
) -> SweepPlan:
    """Resolve a sweep other than `tpe` into its runs. `check` may refuse a run, as for its size.

    The ends of every range are tried now, so that no value is refused once the sweep is under way.
    """
    resolver = Resolver(inspect, scripts or {})
    if spec.is_population and (script := find_script(resolver.scripts, spec.base.algorithm)):
        cause = "whose weights and parameters cannot be changed as it trains; use grid, random or tpe"
        raise InvalidInput("method", f"{spec.method} cannot go with the script {script.name}, {cause}")
    check_no_credentials(spec)
    name = spec.name or spec.base.name or default_name(spec)
    if spec.method == "random":
        spec = spec.model_copy(update={"trials": spec.trials or DEFAULT_TRIALS})
    if not spec.is_population:
        _check_trials(spec)
    # A grid's own points are all that it will ever try.
    if spec.method != "grid":
        _check_test_values(spec, resolver, check)
    check_one_meaning(spec)
    spec = with_parsed_choices(spec, resolver)
    if spec.is_population:
        return _plan_population(spec, sweep_id, name, resolver, check)
    runs = [
        (point, config) for point in _trials(spec) for config in resolve_point(spec.base, point, resolver)
    ]
    for point, config in runs:
        with as_sweep_errors(point):
            check(config)
    configs = [
        config.model_copy(update={"name": name, "sweep": Membership(id=sweep_id, member=member)})
        for member, (_, config) in enumerate(runs)
    ]
    return SweepPlan(spec, name, [point for point, _ in runs], configs)
