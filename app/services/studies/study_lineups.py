"""Resolving a study's spec into its variants' configs on each environment, or into all its mistakes."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rlboard.app.db import offers
from rlboard.app.index.grouping.labels import describe_settings, make_distinct
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.studies.study_rows import Row, find_row
from rlboard.app.services.submitting.baselines import check_baseline
from rlboard.app.services.submitting.initial_weights import Starts, in_parents_project
from rlboard.app.services.submitting.spec_problems import all_problems
from rlboard.app.services.submitting.submit import check_size
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput
from rlboard.projects import NO_PROJECT, tidy_project
from rlboard.queries import Scoring
from rlboard.scripts.resolve import why_no_seeds
from rlboard.scripts.resolver import Resolver, find_script
from rlboard.spec.baseline import BaselineSpec, task_of_run
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.evaluations import split_metric
from rlboard.spec.measures import measure_of_metric
from rlboard.spec.metrics import METRICS
from rlboard.spec.run import RunConfig, RunSpec
from rlboard.spec.study import MAX_STUDY_RUNS, Fields, StudySpec
from rlboard.spec.validation import quote, unknown
from rlboard.spec.wrappers import as_plain
from rlboard.study.comparability import mismatches, settings_of, settled_scoring
from rlboard.study.planning import Lineup
from rlboard.study.problems import Problems
from rlboard.study.variants import Problem, WrittenVariant, read_variants, run_fields
from rlboard.usercode.record import UNRECORDED

_SCORING_FIELDS = {field.name for field in dataclasses.fields(Scoring)}


@dataclass(frozen=True)
class ResolvedStudy:
    """A study that has passed every check. Its lineups have no seeds yet."""

    spec: StudySpec
    name: str
    lineups: list[Lineup]


def _parse(fields: Any, problems: Problems) -> StudySpec:
    """Parse a spec without its wrong fields, so that the variants can be checked all the same."""
    while True:
        try:
            return StudySpec.parse(fields)
        except InvalidInput as error:
            problems.of_spec += error.problems
            wrong = {field.partition(".")[0] for field, _ in error.problems}
            if not isinstance(fields, dict) or wrong & {"base", "variants"} or not wrong <= fields.keys():
                raise InvalidInput(*problems.of_spec[0], problems.of_spec[1:]) from None
            envs = fields.get("envs")
            fields = {name: value for name, value in fields.items() if name not in wrong}
            if "envs" in wrong and isinstance(envs, list):
                names = list(dict.fromkeys(env for env in envs if isinstance(env, str)))
                fields |= {"envs": names} if names and names != envs else {}


class _Resolver:
    """Checks one spec. Each step goes on with whatever the steps before it could resolve."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot, fields: Any, sweep: str | None) -> None:
        self._workspace, self._snapshot, self._problems = workspace, snapshot, Problems()
        self._starts = Starts(workspace.index, workspace.check_weights_path)
        self._refused_envs: dict[str, InvalidInput] = {}
        self._spec = _parse(fields, self._problems)
        self._variants = read_variants(self._spec, self._problems.of_spec)
        self._rows = dict(self._find_rows(sweep))
        self._envs = self._find_envs()
        self._scoring = self._asked_scoring()
        self._shared = self._shared_fields()

    def _refuse(self, field: str, cause: str) -> None:
        """Add a mistake, unless it only follows from leaving out a field that was wrong."""
        if all(field != known for known, _ in self._problems.of_spec):
            self._problems.of_spec.append((field, cause))

    def _find_rows(self, sweep: str | None) -> Iterator[tuple[str, Row]]:
        for variant in self._variants:
            if variant.kind in ("group", "run"):
                try:
                    yield variant.key, find_row(self._workspace, self._home_of(variant), variant, sweep)
                except InvalidInput as error:
                    self._problems.of_spec += error.problems

    def _home_of(self, variant: WrittenVariant) -> Snapshot:
        """The runs among which a row is looked up: its run's project, or else the study's if that has it."""
        index = self._workspace.index
        if variant.kind == "run" and (run := self._snapshot.runs.get(variant.target)):
            return index.snapshot(run.project or NO_PROJECT)
        named = self._spec.base.get("project")
        own = index.snapshot(tidy_project(named)) if isinstance(named, str) else self._snapshot
        return own if variant.target in own.groups else self._snapshot

    def _is_baseline(self, variant: WrittenVariant) -> bool:
        row = self._rows.get(variant.key)
        return row.config.baseline if row else variant.kind == "baseline"

    def _find_envs(self) -> list[str]:
        spec, in_base = self._spec, self._spec.base.get("env")
        if "env" in spec.base and not isinstance(in_base, str):
            self._refuse("base.env", f"should be text, got {quote(in_base)}; a list goes in envs")
        elif in_base and spec.envs not in (None, [in_base]):
            self._refuse("base.env", "cannot go with envs; name the environments there")
        named = [in_base] if isinstance(in_base, str) else [row.config.env for row in self._rows.values()][:1]
        envs = spec.envs or named
        has_rows = any(variant.kind in ("group", "run") for variant in self._variants)
        if not (envs or has_rows or "env" in spec.base):
            self._refuse("envs", "is required")
        for variant in self._variants:
            if (row := self._rows.get(variant.key)) and envs != [row.config.env]:
                cause = f"is on {row.config.env}, so the study can be on that environment alone"
                self._refuse(variant.target_field, cause)
        if isinstance(spec.margin, dict) and envs:
            for env in spec.margin.keys() - envs:
                self._refuse(f"margin.{env[:200]}", unknown("environment", env, envs))
        return envs

    def _asked_scoring(self) -> Scoring | None:
        """None if it is wrong, and then nothing is said of whether the variants can be compared."""
        given = self._spec.model_dump(include=_SCORING_FIELDS, exclude_none=True)
        try:
            scoring = Scoring.of(given)
            if any(map(self._is_baseline, self._variants)):
                why = "a baseline is judged on the test episodes that every variant plays"
                if not scoring.is_test and "score" in given:
                    raise InvalidInput("score", f"should be test or be left out, since {why}")
                if scoring.rank_by and not measure_of_metric(scoring.rank_by):
                    raise InvalidInput("rank_by", f"should be a return, success rate or info, since {why}")
                scoring = dataclasses.replace(scoring, score="test")
            if scoring.is_test and scoring.budget:
                raise InvalidInput("budget", "cannot go with the score test, which a run gets at its end")
            self._check_metric(scoring.rank_by)
        except InvalidInput as error:
            self._problems.of_spec += error.problems
            return None
        is_misread = any(field in _SCORING_FIELDS for field, _ in self._problems.of_spec)
        return None if is_misread else scoring

    def _check_metric(self, metric: str | None) -> None:
        own = [name for name in METRICS if not name.endswith("/")]
        if metric is None or metric in own or measure_of_metric(metric):
            return
        written = [self._spec.base, *(variant.fields for variant in self._variants)]
        if any(find_script(self._workspace.scripts, fields.get("algorithm")) for fields in written):
            # A script may log anything. If it does not log this, the first look says so.
            return
        runs = [run for run in self._snapshot.runs.values() if run.can.repeat]
        if not any(metric in run.keys for run in runs):
            if split_metric(metric):
                cause = "is the score of an evaluation, which new runs would not have; put its task in "
                raise InvalidInput(
                    "rank_by", cause + "base.evaluation.test_env_kwargs, and use the score test"
                )
            raise InvalidInput("rank_by", unknown("metric", metric, own))

    def _shared_fields(self) -> Fields:
        """The name, project and tags in `base`. By default a study is in the project of its rows."""
        given = {
            name: self._spec.base[name] for name in ("project", "tags", "name") if name in self._spec.base
        }
        try:
            base = RunSpec.parse({"env": "", "algorithm": "", **given}, within="base")
        except InvalidInput as error:
            for field, cause in error.problems:
                self._refuse(field, cause)
            return {"project": None, "tags": [], "name": None}
        if isinstance(parent := self._spec.base.get("init_from"), str):
            base = in_parents_project(self._workspace.index, base.model_copy(update={"init_from": parent}))
        of_rows = {project for row in self._rows.values() for project in row.projects}
        is_inherited = len(of_rows) == 1 and "project" not in {*given, *self._spec.model_fields_set}
        return {
            "project": of_rows.pop() if is_inherited else base.project,
            "tags": base.tags,
            "name": base.name,
        }

    def _inspect(self, env: EnvSpec, seconds: float | None) -> EnvFacts:
        """Inspect an environment. One that fails, perhaps after a minute, is not tried for each variant."""
        key = repr((env, seconds))
        if key not in self._refused_envs:
            try:
                return self._workspace.probe.inspect(env, seconds)
            except InvalidInput as error:
                self._refused_envs[key] = error
        raise self._refused_envs[key]

    def _checked(self, config: RunConfig) -> RunConfig:
        """Apply the service's limits, and fill in the weights that the run starts from."""
        workspace = self._workspace
        with workspace.database.connect() as connection:
            if cause := offers.why_not(connection, config.needs):
                raise InvalidInput(*cause)
        if config.baseline:
            return config
        check_size(workspace, config)
        start = self._starts.of(config, workspace.probe.facts_of)
        return config.model_copy(update={"initial_weights": start and start.origin})

    def _blame(self, variant: WrittenVariant, env: str, found: list[Problem]) -> None:
        for problem in found:
            self._problems.add_of_run(self._spec.base, self._variants, variant, env, problem)

    def _script_problems(self, fields: Fields) -> Iterator[Problem]:
        """What keeps a script from a study, although it could train a single run."""
        if script := find_script(self._workspace.scripts, fields.get("algorithm")):
            if cause := why_no_seeds(script):
                yield "algorithm", f"cannot be studied, since {cause}"
            if len(self._envs) > 1 and "env" not in script.used:
                cause = f"the command of {script.name} has no {{env}}"
                yield "algorithm", f"cannot be studied on several environments, since {cause}"

    def _trained(self, variant: WrittenVariant, env: str, notes: list[str]) -> RunConfig | None:
        base = {name: value for name, value in self._spec.base.items() if name not in ("project", "tags")}
        fields, lacking = run_fields(base, variant, self._variants, env, self._workspace.scripts)
        resolver, configs = Resolver(self._inspect, self._workspace.scripts), []

        def check(fields: Fields) -> None:
            configs.append(self._checked(resolver.resolve(RunSpec.parse(fields))[0]))

        if found := [*self._script_problems(fields), *all_problems(fields, check)]:
            self._blame(variant, env, found)
            return None
        [config] = configs
        if lacking:
            names = ", ".join(f"base.params.{name}" for name in lacking)
            trainer = config.algorithm if config.script else f"{config.algorithm} with {config.model}"
            notes.append(f"{variant.key} does without {names}, which {trainer} lacks.")
        return config

    def _new_baseline(self, variant: WrittenVariant, trained: Mapping[str, RunConfig]) -> RunConfig:
        """It plays the task of the first trained variant, inside the wrappers that all of them have."""
        key, like = next(iter(trained.items()))
        if script := next((name for name, config in trained.items() if config.script), None):
            cause = (
                f"cannot go with {script}, a script, whose weights rlboard cannot play on the same episodes"
            )
            raise InvalidInput("policy", cause)
        shared = [one for one in like.wrappers if all(one in other.wrappers for other in trained.values())]
        task: Fields = {"like": self._rows[key].run.id} if key in self._rows else task_of_run(like)
        if key not in self._rows and like.resources.env_seconds:
            task["resources"] = {"env_seconds": like.resources.env_seconds}
        if shared != like.wrappers:
            task["wrappers"] = as_plain(shared)
        return check_baseline(self._workspace, BaselineSpec.parse({"policy": variant.target, **task}))

    def _check_policy(self, policy: str, env: str) -> None:
        """With every trained variant wrong, a baseline's own mistakes can still be told, on `base`'s task."""
        base = self._spec.base
        task = {name: base[name] for name in ("env_kwargs", "wrappers") if name in base}
        try:
            spec = BaselineSpec.parse({"policy": policy, "env": env, **task})
            self._inspect(EnvSpec(env, spec.env_kwargs, as_plain(spec.wrappers)), None)
            check_baseline(self._workspace, spec)
        except InvalidInput as error:
            if own := [problem for problem in error.problems if problem[0] == "policy"]:
                raise InvalidInput(*own[0]) from error

    def _configs(self, env: str, notes: list[str]) -> dict[str, RunConfig]:
        """The variants that can be resolved on an environment, by key and in the spec's order."""
        configs: dict[str, RunConfig] = {}
        for variant in sorted(self._variants, key=lambda variant: variant.kind == "baseline"):
            trained = {key: config for key, config in configs.items() if not config.baseline}
            row = self._rows.get(variant.key)
            try:
                if variant.kind == "trained" and (config := self._trained(variant, env, notes)):
                    configs[variant.key] = config
                elif variant.kind == "baseline" and trained:
                    configs[variant.key] = self._checked(self._new_baseline(variant, trained))
                elif variant.kind == "baseline":
                    self._check_policy(variant.target, env)
                elif row and row.config.env == env:
                    configs[variant.key] = self._checked(row.config)
            except InvalidInput as error:
                for field, cause in error.problems:
                    text = cause if field == "policy" else f"{field}: {cause}"
                    self._problems.add(variant.target_field, text, env, variant)
        return {variant.key: configs[variant.key] for variant in self._variants if variant.key in configs}

    def _as_merged(self, config: RunConfig) -> RunConfig:
        """The config with the version of the environment's code that it counts as, after merges."""

        def merged(version: str | None) -> str | None:
            same_as = self._workspace.merges.get(("env", config.env, version or UNRECORDED), version)
            return None if same_as == UNRECORDED else same_as

        code = config.code
        tested = code.test_environment and merged(code.test_environment)
        code = dataclasses.replace(code, environment=merged(code.environment), test_environment=tested)
        return config.model_copy(update={"code": code})

    def _names(self, configs: Mapping[str, RunConfig]) -> dict[str, str]:
        """Each variant's name. In a list it is a row's label, a policy, or what tells it from the others."""
        if isinstance(self._spec.variants, dict):
            return {key: key for key in configs}
        labels = describe_settings(
            {key: settings_of(one) for key, one in configs.items() if not one.baseline}
        )
        labels |= {key: config.name for key, config in configs.items() if config.baseline}
        labels |= {key: row.label for key, row in self._rows.items() if key in configs}
        return make_distinct(labels)

    def _lineup(self, env: str, names: dict[str, str]) -> Lineup:
        """Variants that have no name yet get one in `names`, which they keep on all environments."""
        notes: list[str] = []
        configs = self._configs(env, notes)
        names |= self._names(configs) | names
        by_name = {names[variant.key]: variant for variant in self._variants if variant.key in configs}
        named = {name: self._as_member(name, one, configs[one.key]) for name, one in by_name.items()}
        if self._scoring:
            comparable = {name: self._as_merged(config) for name, config in named.items()}
            for name, *problem in mismatches(comparable, settled_scoring(self._scoring, named)):
                self._blame(by_name[name], env, [(problem[0], problem[1])])
        return Lineup(named, (), self._scoring or Scoring(), self._spec.margin_on(env), notes)

    def _as_member(self, name: str, variant: WrittenVariant, config: RunConfig) -> RunConfig:
        """Give a run the study's project and tags. A board shows a new variant under its name."""
        is_named = isinstance(self._spec.variants, dict) and variant.key not in self._rows
        tags = list(dict.fromkeys([*self._shared["tags"], *config.tags]))
        changes = {
            "project": self._shared["project"],
            "tags": tags,
            "name": name if is_named else config.name,
        }
        return config.model_copy(update=changes)

    def _check_whole(self) -> None:
        baselines = sum(map(self._is_baseline, self._variants))
        if baselines and baselines == len(self._spec.variants):
            self._refuse("variants", "should have one that trains; a leaderboard compares baselines")
        runs = len(self._envs) * ((len(self._spec.variants) - baselines) * self._spec.seeds.max + baselines)
        if runs > MAX_STUDY_RUNS:
            cause = f"may come to {runs:,} runs over all variants and environments, and a study may have"
            self._refuse("seeds.max", f"{cause} {MAX_STUDY_RUNS:,}")

    def resolve(self) -> ResolvedStudy:
        self._check_whole()
        names: dict[str, str] = {}
        lineups = [self._lineup(env, names) for env in self._envs]
        self._problems.check(self._envs, self._variants)
        versus = " vs ".join(names.values()) if len(names) <= 3 else f"{len(names)} variants"
        where = self._envs[0] if len(self._envs) == 1 else f"{len(self._envs)} environments"
        name = self._spec.name or self._shared["name"] or f"{versus} on {where}"[:200]
        return ResolvedStudy(self._spec, name, lineups)


def resolve_study(workspace: Workspace, spec: StudySpec | Any, sweep: str | None = None) -> ResolvedStudy:
    """Check a spec, or its fields as they were written. Raises one `InvalidInput` with every mistake."""
    fields = spec.model_dump(exclude_unset=True) if isinstance(spec, StudySpec) else spec
    return _Resolver(workspace, workspace.index.snapshot(), fields, sweep).resolve()
