"""A baseline as it is asked for: a fixed policy, such as a rule or random play, and its task."""

from datetime import UTC, datetime
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from rlboard.credentials import HIDDEN, hidden_fields
from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import all_algorithms, find_algorithm
from rlboard.spec.env_names import default_model
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.measures import MOST_INFO_KEYS, Aggregation
from rlboard.spec.resolve import Inspector, own_versions
from rlboard.spec.resources import Resources
from rlboard.spec.run import Evaluation, InfoKey, Name, Project, RunConfig, RunSpec, Tags
from rlboard.spec.validation import Checked, as_spelled
from rlboard.spec.wrappers import MAX_WRAPPERS, Wrapper, as_plain
from rlboard.usercode.fingerprint import with_held_out
from rlboard.usercode.record import Code

RANDOM = "random"
TASK_FIELDS = ("env", "env_kwargs", "wrappers", "evaluation", "info")
"""The fields that decide which episodes are played, and what is measured in them."""

_ONLY_FOR_TRAINING = {"every", "episodes"}


class BaselineSpec(Checked):
    """A request to score a fixed policy on the episodes that a task's runs are tested on."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"env": "CartPole-v1", "policy": RANDOM}]})

    policy: str = Field(max_length=200)
    """`random`, or `module:function` from an observation to an action, or `module:Class` to keep state."""
    env: str | None = Field(None, min_length=1, max_length=200)
    """The environment, as in a run's spec. It may be left out with `like`."""
    like: str | None = Field(None, min_length=1, max_length=1000)
    """A run whose environment, `env_kwargs`, `wrappers`, `evaluation` and `info` are the defaults."""
    env_kwargs: dict[str, Any] = {}
    wrappers: list[Wrapper] = Field([], max_length=MAX_WRAPPERS)
    evaluation: Evaluation = Field(default_factory=lambda: Evaluation.parse({}))
    """As in a run's spec. `every` and `episodes` are about training, and change nothing here."""
    info: dict[InfoKey, Aggregation] = Field({}, max_length=MOST_INFO_KEYS)
    name: Name | None = None
    project: Project = None
    """The project on whose boards it shows. With `like`, the default is that run's."""
    tags: Tags = []
    resources: Resources = Field(default_factory=lambda: Resources.parse({}))

    @field_validator("policy")
    @classmethod
    def _is_random_or_named(cls, policy: str) -> str:
        module, _, name = policy.partition(":")
        is_module = all(part.isidentifier() for part in module.split(".")) and not module.endswith(".py")
        if policy == RANDOM or (is_module and name.isidentifier()):
            return policy
        raise ValueError("should be random, or module:function, as in rules:thrifty for rules.py")

    @property
    def rule(self) -> str | None:
        """The name of the user's function or class. Random play has none."""
        return None if self.policy == RANDOM else self.policy

    def over(self, run: RunConfig) -> "BaselineSpec":
        """Fill in the task from a run. Single keys of `env_kwargs`, `evaluation` and `info` override its."""
        if self.env not in (None, run.env):
            raise InvalidInput("env", f"should be left out, since the run named by like is on {run.env}")
        evaluation = task_of_run(run)["evaluation"] | self.evaluation.model_dump(exclude_unset=True)
        if self.evaluation.test_options and "test_episodes" not in self.evaluation.model_fields_set:
            evaluation.pop("test_episodes", None)
        has_resources = "resources" in self.model_fields_set
        usual_resources = Resources.parse({"env_seconds": run.resources.env_seconds})
        return self.model_copy(
            update={
                "env": run.env,
                "env_kwargs": run.env_kwargs | self.env_kwargs,
                "wrappers": self.wrappers if "wrappers" in self.model_fields_set else run.wrappers,
                "evaluation": Evaluation.parse(evaluation),
                "info": run.info | self.info,
                "resources": self.resources if has_resources else usual_resources,
            }
        )


def task_of_run(run: RunConfig) -> dict[str, Any]:
    """A run's `TASK_FIELDS`, as plain values."""
    evaluation = run.evaluation.model_dump(exclude_defaults=True, exclude=_ONLY_FOR_TRAINING)
    if run.evaluation.test_options:
        evaluation.pop("test_episodes", None)
    task = run.model_dump(include={"env", "env_kwargs", "info"})
    return task | {"wrappers": as_plain(run.wrappers), "evaluation": evaluation}


def task_of_spec(fields: dict[str, Any]) -> dict[str, Any]:
    """The task that the runs of a spec get, with what their preset adds, as the fields of a baseline."""
    spec = RunSpec.parse(fields)
    task = {name: fields[name] for name in (*TASK_FIELDS, "project") if name in fields}
    if spec.resources.env_seconds:
        task["resources"] = {"env_seconds": spec.resources.env_seconds}
    model = spec.model if "model" in spec.model_fields_set else default_model(EnvSpec.of(spec))
    algorithm = find_algorithm(as_spelled(spec.algorithm, all_algorithms()))
    if spec.preset and (preset := algorithm.preset_for(model, spec.env)):
        task["env_kwargs"] = preset.env_kwargs | spec.env_kwargs
        task["evaluation"] = preset.evaluation | spec.evaluation.model_dump(exclude_unset=True)
    return task


def presets_env_kwargs(env: str) -> list[dict[str, Any]]:
    """The `env_kwargs` that any algorithm's preset gives the runs of an environment."""
    presets = (entry.preset_for(model, env) for entry in all_algorithms().values() for model in entry.models)
    return [preset.env_kwargs for preset in presets if preset and preset.env_kwargs]


def _settled_evaluation(evaluation: Evaluation) -> Evaluation:
    """Write the evaluation in one way, without what only training uses, so that it splits no group."""
    values = evaluation.model_dump(exclude=_ONLY_FOR_TRAINING)
    for name, default in (("rank_by", "eval_return"), ("goal", "max")):
        if values[name] == default:
            values[name] = None
    if options := evaluation.test_options:
        if "test_episodes" in evaluation.model_fields_set and evaluation.test_episodes != len(options):
            cause = f"should be left out, or be {len(options):,}: the test plays each of test_options once"
            raise InvalidInput("evaluation.test_episodes", cause)
        values["test_episodes"] = len(options)
    if evaluation.test_env_kwargs is not None and not values["test_episodes"]:
        raise InvalidInput("evaluation.test_env_kwargs", "needs evaluation.test_episodes above 0")
    return Evaluation.parse(values)


def _held_out_facts(spec: BaselineSpec, env: EnvSpec, facts: EnvFacts, inspect: Inspector) -> EnvFacts:
    field = "evaluation.test_env_kwargs"
    try:
        held_out = inspect(env.with_kwargs(spec.evaluation.test_env_kwargs), spec.resources.env_seconds)
    except InvalidInput as error:
        name, cause = error.problems[0]
        argument = name.removeprefix("env_kwargs") if name.startswith("env_kwargs") else ""
        raise InvalidInput(field + argument, cause) from error
    if (held_out.action_space, held_out.gives_masks) != (facts.action_space, facts.gives_masks):
        raise InvalidInput(field, "should leave the actions and their masks as they are")
    return held_out


def baseline_config(spec: BaselineSpec, code: Code, versions: dict[str, str], masked: bool) -> RunConfig:
    """The `config.json` of a baseline whose environment has been checked. Its `algorithm` is its policy."""
    return RunConfig(
        baseline=True,
        name=spec.name or spec.policy,
        env=spec.env or "",
        algorithm=spec.policy,
        model="",
        seed=0,
        steps=0,
        params={"action_masks": True} if masked else {},
        env_kwargs=spec.env_kwargs,
        wrappers=spec.wrappers,
        evaluation=_settled_evaluation(spec.evaluation),
        info=spec.info,
        log_every=1,
        project=spec.project,
        tags=list(dict.fromkeys(spec.tags)),
        device="cpu",
        created_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        versions=versions | own_versions(),
        code=code,
        resources=spec.resources,
    )


def resolve_baseline(spec: BaselineSpec, inspect: Inspector) -> RunConfig:
    """Check a baseline with a few real steps. `inspect` must also try its rule, and add the rule's code."""
    if spec.env is None:
        raise InvalidInput("env", "is required, unless like names a run")
    if field := next(hidden_fields(spec.model_dump(include=set(TASK_FIELDS))), None):
        raise InvalidInput(field, f"is a credential, which is shown as {HIDDEN}; give its value again")
    for name in ("gpus", "gpu_memory_mb"):
        if getattr(spec.resources, name):
            raise InvalidInput(f"resources.{name}", "would not be used, since a baseline runs on the CPU")
    evaluation = _settled_evaluation(spec.evaluation)
    env = EnvSpec(spec.env, spec.env_kwargs, as_plain(spec.wrappers), opponent=evaluation.opponent)
    facts = inspect(env, spec.resources.env_seconds)
    if facts.mask_problem and not spec.rule:
        raise InvalidInput("env", f"random play keeps to the masks of {spec.env}, but {facts.mask_problem}")
    code = facts.code
    if evaluation.test_env_kwargs is not None:
        code = with_held_out(code, _held_out_facts(spec, env, facts, inspect).code)
    return baseline_config(spec, code, facts.versions, facts.gives_masks and not facts.mask_problem)
