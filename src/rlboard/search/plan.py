"""From a sweep's spec to its runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rlboard.credentials import hide_credentials
from rlboard.errors import InvalidInput
from rlboard.search.space import Point, count_points, distinct_points, draw_point, from_unit, grid_points
from rlboard.spec.changes import changeable
from rlboard.spec.resolve import Inspector, resolve
from rlboard.spec.run import MAX_STAGES, Membership, RunConfig, RunSpec
from rlboard.spec.sweep import MAX_RUNS, Dimension, SweepSpec

DEFAULT_TRIALS, DEFAULT_POPULATION, DEFAULT_INTERVALS = 10, 4, 10
FIELDS = ("algorithm", "model", "steps")
"""What a grid or random search may vary besides parameters and `env_kwargs.NAME`."""

Check = Callable[[RunConfig], None]


class Plan(NamedTuple):
    spec: SweepSpec
    """With its defaults filled in."""
    name: str
    points: list[Point]
    configs: list[RunConfig]


def _field_of(name: str) -> str:
    return name if name in FIELDS or name.startswith("env_kwargs.") else f"params.{name}"


@contextmanager
def _naming_fields(point: Point) -> Iterator[None]:
    """A run's problems, by where they are in the sweep's spec."""
    searched = {_field_of(name): f"space.{name}" for name in point}

    def place(field: str) -> str:
        found = (name for prefix, name in searched.items() if f"{field}.".startswith(f"{prefix}."))
        return next(found, f"base.{field}".rstrip("."))

    def explain(field: str, cause: str) -> str:
        cause += "; use int_uniform or choice" * ("fractional part" in cause)
        # Which parameters there are depends on these two.
        deciding = " with ".join(str(point[name]) for name in ("algorithm", "model") if name in point)
        return f"for {deciding}: {cause}" if deciding and field.startswith("params.") else cause

    try:
        yield
    except InvalidInput as error:
        first, *more = dict.fromkeys((place(field), explain(field, cause)) for field, cause in error.problems)
        raise InvalidInput(*first, more) from error


def _resolve(base: RunSpec, point: Point, inspect: Inspector, **more: Any) -> list[RunConfig]:
    fields = base.model_dump(exclude_unset=True) | more
    for name, value in point.items():
        section, _, key = _field_of(name).partition(".")
        fields[section] = {**fields.get(section, {}), key: value} if key else value
    with _naming_fields(point):
        return resolve(RunSpec.parse(fields), inspect)


def check_base(base: dict[str, Any], inspect: Inspector) -> None:
    """For a sweep whose space is of no use, so that its other mistakes can still be told."""
    with _naming_fields({}):
        resolve(RunSpec.parse(base), inspect)


def _extremes(dimension: Dimension) -> list[Any]:
    """Also a value inside a range, which a whole-number parameter would refuse."""
    return dimension.choice or [from_unit(dimension, share) for share in (0, 1, 2**-0.5, 3**-0.5)]


def _check_count(field: str, points: float, seeds: int) -> None:
    if points * seeds > MAX_RUNS:
        size = f"{points:,.0f} configurations on {seeds} seeds"
        raise InvalidInput(field, f"gives {size}, and a sweep may have {MAX_RUNS:,} runs")


def _check_trials(spec: SweepSpec) -> None:
    seeds = len(spec.base.seeds or [0])
    if spec.trials:
        _check_count("trials", spec.trials, seeds)
        return
    for name, dimension in spec.space.items():
        if not (dimension.choice or dimension.int_uniform):
            raise InvalidInput(f"space.{name}", "a grid needs a choice of values, or int_uniform")
    _check_count("space", count_points(spec.space), seeds)


def _trials(spec: SweepSpec) -> list[Point]:
    if spec.trials:
        return distinct_points(spec.space, spec.trials, np.random.default_rng([spec.seed, 0]))
    return list(grid_points(spec.space))


def _with_texts_read(spec: SweepSpec, inspect: Inspector) -> SweepSpec:
    """A number may come as text, as `1e-4` does from YAML. A choice then holds what its parameter reads."""
    some = {name: _extremes(dimension)[0] for name, dimension in spec.space.items()}

    def read(name: str, value: Any) -> Any:
        if not (isinstance(value, str) and value.lstrip("+-.")[:1].isdigit()):
            return value
        return _resolve(spec.base, some | {name: value}, inspect, seeds=None)[0].params.get(name, value)

    space = dict(spec.space)
    for name, dimension in spec.space.items():
        if dimension.choice and _field_of(name).startswith("params."):
            choice = [read(name, value) for value in dimension.choice]
            space[name] = Dimension.parse({"choice": choice}, within=f"space.{name}")
    return spec.model_copy(update={"space": space})


def _check_population(spec: SweepSpec, config: RunConfig) -> int:
    """Returns the interval."""
    if spec.base.seeds:
        raise InvalidInput(
            "base.seeds", "members are not seeds; to repeat a population, give the sweep another seed"
        )
    if spec.base.schedule:
        raise InvalidInput("base.schedule", "a population finds its own")
    for name, dimension in spec.space.items():
        if name not in (free := changeable(config.params)):
            cause = (
                f"cannot change while a run trains, as it must in a population; these can: {', '.join(free)}"
            )
            raise InvalidInput(f"space.{name}", cause)
        if name == "ent_coef" and "auto" in (dimension.choice or ()):
            raise InvalidInput("space.ent_coef", "cannot change between 'auto' and a number")
    if "gradient_steps" in spec.space and config.params.get("utd"):
        raise InvalidInput("space.gradient_steps", "would have no effect, since utd is set")
    # In less than a rollout nothing is learned, and the new parameters would be credited with noise.
    rollout = config.params["n_envs"] * config.params.get("n_steps", 1)
    least = max(rollout, -(-config.steps // MAX_STAGES))
    interval = spec.interval or max(least, -(-config.steps // DEFAULT_INTERVALS))
    if not least <= interval < config.steps:
        bound = f"{least:,}" + ", which is one rollout" * (least == rollout)
        raise InvalidInput("interval", f"should be at least {bound}, and under the {config.steps:,} steps")
    return interval


def _describe(dimension: Dimension) -> str:
    [(kind, values)] = dimension.model_dump(exclude_none=True).items()
    return f"{kind}[{','.join(map(str, values))}]"


def _members(spec: SweepSpec, sweep_id: str, name: str, inspect: Inspector, check: Check) -> Plan:
    random, size = np.random.default_rng([spec.seed, 0]), spec.population or DEFAULT_POPULATION
    points = [draw_point(spec.space, random) for _ in range(size)]
    interval = _check_population(spec, _resolve(spec.base, points[0], inspect)[0])
    evaluation = spec.base.evaluation.model_dump(exclude_unset=True)
    if evaluation.get("every") is None:
        evaluation["every"] = interval
    space = {name: _describe(dimension) for name, dimension in spec.space.items()}
    search = {"method": spec.method, "population": size, "interval": interval, "space": space}
    first = spec.seed * size if spec.base.seed is None else spec.base.seed
    configs = []
    for member, point in enumerate(points):
        [config] = _resolve(spec.base, point, inspect, seed=(first + member) % 2**32, evaluation=evaluation)
        with _naming_fields(point):
            check(config)
        place = Membership(id=sweep_id, member=member, interval=interval, search=search)
        configs.append(config.model_copy(update={"name": f"{name}, member {member}", "sweep": place}))
    return Plan(spec.model_copy(update={"population": size, "interval": interval}), name, points, configs)


def _check_extremes(spec: SweepSpec, inspect: Inspector, check: Check) -> None:
    extremes = {name: _extremes(dimension) for name, dimension in spec.space.items()}
    if sum(map(len, extremes.values())) > MAX_RUNS:
        raise InvalidInput("space", f"lists over {MAX_RUNS:,} values")
    some = {name: values[0] for name, values in extremes.items()}
    for point in (some | {name: value} for name, values in extremes.items() for value in values):
        config = _resolve(spec.base, point, inspect, seeds=None)[0]
        with _naming_fields(point):
            check(config)


def _usual_name(spec: SweepSpec) -> str:
    searched = spec.space["algorithm"].choice if "algorithm" in spec.space else None
    algorithms = "/".join(map(str, searched or [spec.base.algorithm]))
    return f"{spec.method} of {algorithms} on {spec.base.env}"


def plan(spec: SweepSpec, sweep_id: str, inspect: Inspector, check: Check) -> Plan:
    """Every extreme that could be chosen is tried now, also with `check`, so that none is refused later."""
    for field, dimension in spec.space.items():
        if hide_credentials(dimension.choice, field) != dimension.choice:
            raise InvalidInput(f"space.{field}", "is a credential, and runs are never told apart by one")
    name = spec.name or spec.base.name or _usual_name(spec)
    if spec.method == "random":
        spec = spec.model_copy(update={"trials": spec.trials or DEFAULT_TRIALS})
    if not spec.is_population:
        _check_trials(spec)
    # A grid's own points are all that it will ever try.
    if spec.method != "grid":
        _check_extremes(spec, inspect, check)
    spec = _with_texts_read(spec, inspect)
    if spec.is_population:
        return _members(spec, sweep_id, name, inspect, check)
    runs = [(point, config) for point in _trials(spec) for config in _resolve(spec.base, point, inspect)]
    for point, config in runs:
        with _naming_fields(point):
            check(config)
    configs = [
        config.model_copy(update={"name": name, "sweep": Membership(id=sweep_id, member=member)})
        for member, (_, config) in enumerate(runs)
    ]
    return Plan(spec, name, [point for point, _ in runs], configs)
