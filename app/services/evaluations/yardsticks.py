"""Working out the one task that an evaluation's runs all play, and checking that each of them can."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlboard.app.index.grouping.groups import digest, flat_settings
from rlboard.app.index.runs import Run
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import HIDDEN, without_credentials
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.nested import flatten
from rlboard.rundir.config import read_run_config
from rlboard.rundir.evaluations import Yardstick
from rlboard.rundir.grants import latest_config
from rlboard.spec.baseline import RANDOM
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.evaluations import DEFAULT_EPISODES, EvaluationRequest
from rlboard.spec.measures import Aggregation
from rlboard.spec.run import Evaluation, RunConfig
from rlboard.spec.validation import quote
from rlboard.spec.weights_fit import WeightsHeader, read_header, space_misfits
from rlboard.spec.wrappers import as_plain, wrapped_time_limit
from rlboard.wording import some_of


class WantedTask(NamedTuple):
    """What a request asks the runs to play, with every value filled in."""

    env_kwargs: dict[str, Any]
    evaluation: Evaluation
    info: dict[str, Aggregation]


class Entry(NamedTuple):
    """A run, and the config with which it plays the task."""

    run: Run
    folder: Path
    config: RunConfig


def _info_rules(request: EvaluationRequest, runs: Sequence[Run]) -> dict[str, Any]:
    """The request's rules, and for other keys those that the runs name."""
    rules: dict[str, Any] = dict(request.info or {})
    for key in sorted({key for run in runs for key in run.info} - rules.keys()):
        named = sorted({run.info[key] for run in runs if key in run.info})
        if len(named) > 1:
            cause = f"the runs add up {quote(key)} in different ways, {' and '.join(named)}; name one"
            raise InvalidInput("info", cause)
        rules[key] = named[0]
    return rules


def _usual_episodes(runs: Sequence[Run]) -> int:
    counts = {run.evaluation.get("test_episodes") for run in runs}
    are_alike = len(counts) == 1 and not any(run.evaluation.get("test_options") for run in runs)
    return (counts.pop() if are_alike else None) or DEFAULT_EPISODES


def _shared_opponent(runs: Sequence[Run]) -> str:
    named = sorted({run.evaluation.get("opponent") or "random" for run in runs})
    if len(named) > 1:
        raise InvalidInput("opponent", f"the runs were scored against {' and '.join(named)}; name one")
    return named[0]


def wanted_task(request: EvaluationRequest, runs: Sequence[Run], earlier: Path | None) -> WantedTask:
    """Fill in a request, from the `earlier` evaluation of that name or else from the runs."""
    kwargs, episodes, options = request.env_kwargs, request.episodes, request.test_options
    for key, value in flatten(kwargs or {}):
        if value == HIDDEN:
            raise InvalidInput(f"env_kwargs.{key}", "is a credential that was hidden; give its value")
    if earlier:
        before = read_run_config(earlier, "name")
        kwargs = before.env_kwargs if kwargs is None else kwargs
        options = options or before.evaluation.test_options
        opponent = request.opponent or before.opponent
        usual_episodes, info = before.evaluation.test_episodes, before.info | (request.info or {})
    else:
        opponent = request.opponent or _shared_opponent(runs)
        usual_episodes, info = _usual_episodes(runs), _info_rules(request, runs)
    if options and episodes not in (None, len(options)):
        cause = f"should be left out, or be {len(options):,}: each of test_options is played once"
        raise InvalidInput("episodes", cause)
    episodes = len(options) if options else episodes or usual_episodes
    evaluation = Evaluation.parse({"test_episodes": episodes, "test_options": options, "opponent": opponent})
    return WantedTask(kwargs or {}, evaluation, info)


def _inspect(workspace: Workspace, config: RunConfig) -> EnvFacts:
    """Make the task with the run's wrappers. A baseline's rule plays a few steps of it too."""
    rule = config.algorithm if config.baseline and config.algorithm != RANDOM else None
    try:
        inspect = workspace.probe.inspector_for(config.code, rule)
        return inspect(EnvSpec.of(config), config.resources.env_seconds)
    except InvalidInput as error:
        # A request has `opponent` at its top, where a run's spec has it under `evaluation`.
        problems = [(field.removeprefix("evaluation."), cause) for field, cause in error.problems]
        raise InvalidInput(*problems[0], problems[1:]) from error


def _best_header(workspace: Workspace, run: Run) -> WeightsHeader:
    try:
        with DownloadService(workspace.index).open_weights(run.id).file as file:
            return read_header(file.read())
    except (InvalidInput, NotFound, WrongState) as error:
        raise WrongState(f"runs: the best weights of {run.id} cannot be read ({error})") from error


def _check_fit(workspace: Workspace, run: Run, config: RunConfig, facts: EnvFacts) -> None:
    misfits = [] if run.baseline else space_misfits(_best_header(workspace, run), facts)
    if config.params.get("action_masks") and not facts.gives_masks:
        misfits.append(facts.mask_problem or "it needs action masks, and here there are none")
    if misfits:
        raise InvalidInput(
            "env_kwargs", f"the policy of {run.id} does not fit this task: {'; '.join(misfits)}"
        )


def _time_limit(config: RunConfig, facts: EnvFacts) -> int | None:
    """The limit that ends an episode first. A run's own `TimeLimit` wrapper is part of its task."""
    by_wrapper = wrapped_time_limit(as_plain(config.wrappers))
    limits = facts.max_episode_steps, by_wrapper, config.env_kwargs.get("max_episode_steps")
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


def _yardstick(config: RunConfig, task: WantedTask, facts: EnvFacts) -> Yardstick:
    options = task.evaluation.test_options
    yardstick = Yardstick(
        id="",
        env_kwargs=flat_settings(without_credentials(task.env_kwargs)),
        code=facts.code.environment,
        episodes=task.evaluation.test_episodes,
        test_options=digest(list(map(without_credentials, options))) if options else None,
        info={key: rule for key, rule in task.info.items() if rule != "last"},
        time_limit=_time_limit(config, facts),
        opponent=task.evaluation.opponent,
    )
    parts = dataclasses.asdict(yardstick)
    if yardstick.opponent is None:
        del parts["opponent"]
    return dataclasses.replace(yardstick, id=digest([config.env, parts]))


def differences(ours: Yardstick, theirs: Yardstick) -> str:
    """The words for how the second task differs from the first."""
    words = [
        f"{name} is {quote(getattr(theirs, name))} and not {quote(getattr(ours, name))}"
        for name in ("env_kwargs", "episodes", "info", "time_limit", "opponent")
        if getattr(ours, name) != getattr(theirs, name)
    ]
    if ours.test_options != theirs.test_options:
        words.append("test_options differ")
    if ours.code != theirs.code and (ours.env_kwargs == theirs.env_kwargs):
        words.append("the environment's code or data is another version")
    return "; ".join(words)


def plan_entries(
    workspace: Workspace, runs: Sequence[Run], task: WantedTask
) -> tuple[Yardstick, list[Entry]]:
    """Make the task with each run's wrappers, on the current code. Refuse unless it is the same for all."""
    workspace.trust.check_values("test_options", task.evaluation.test_options)
    entries, first = [], None
    for run in runs:
        folder = workspace.index.folder(run.id)
        config = latest_config(folder, "runs").model_copy(update=task._asdict())
        facts = _inspect(workspace, config)
        _check_fit(workspace, run, config, facts)
        yardstick = _yardstick(config, task, facts)
        first = first or yardstick
        if yardstick.id != first.id:
            cause = f"{run.id} would not play the same task as {runs[0].id}: {differences(first, yardstick)}"
            if yardstick.time_limit != first.time_limit:
                cause += "; set max_episode_steps in env_kwargs to the shortest limit"
            raise InvalidInput("runs", cause)
        entries.append(Entry(run, folder, config.model_copy(update={"code": facts.code})))
    assert first
    return first, entries


def surprises(entries: Sequence[Entry], task: WantedTask) -> Iterator[str]:
    """Warnings of what a user might have expected the task to take from the runs."""
    runs = [entry.run for entry in entries]
    if left := {name for run in runs for name in run.env_kwargs} - task.env_kwargs.keys():
        yield f"env_kwargs leaves {some_of(sorted(left))} at the default, and not as the runs trained."
    if not task.evaluation.test_options and any(run.evaluation.get("test_options") for run in runs):
        yield "The runs' own test_options are not played; give test_options to play them."
    if edited := [run.id for run, _, config in entries if run.code.wrappers != config.code.wrappers]:
        yield f"The wrappers of {some_of(edited)} play as they are now, which is not as they trained."
    rules = [(run, config) for run, _, config in entries if run.baseline]
    if edited := [run.id for run, config in rules if run.code.algorithm != config.code.algorithm]:
        yield f"The code of the rule of {some_of(edited)} has been edited, and plays as it is now."
