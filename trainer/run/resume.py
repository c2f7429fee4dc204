"""Starting a run: from its latest checkpoint if it has one, and otherwise from its spec."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from rlboard.env_factory.goals import GoalRules
from rlboard.env_factory.runs import env_maker
from rlboard.errors import InvalidInput, RlboardError, summarise
from rlboard.rundir.attempts import rewind
from rlboard.rundir.checkpoints import (
    CheckpointStore,
    checkpoint_path,
    drop_states,
    intact_checkpoints,
    state_path,
    state_steps,
)
from rlboard.rundir.commands import latest_code, present_config
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import status_or_none
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.models import MODELS
from rlboard.spec.params import OffPolicyParams, OnPolicyParams
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness, seeding
from rlboard.trainer.agent import Agent, params_of
from rlboard.trainer.backends import device_name
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.checkpoints.full import LoadedCheckpoint, read_full_checkpoint
from rlboard.trainer.checkpoints.weights import NewerFormat, read_weights
from rlboard.trainer.envs.batch import VECTOR_STATE, EnvSetup, make_env_batch
from rlboard.trainer.envs.subprocess_envs import kind_of
from rlboard.trainer.envs.turn_based import TurnBasedEnvs
from rlboard.trainer.envs.vector_envs import VectorEnvs
from rlboard.trainer.envs.vector_version import open_vector_version
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.run.env_backend import describe_envs
from rlboard.trainer.run.initial_weights import load_initial_weights
from rlboard.trainer.run.live_commands import LiveCommands
from rlboard.trainer.run.param_schedule import ParamSchedule
from rlboard.trainer.run.save_checkpoint import save_full_checkpoint, save_weights_if_new
from rlboard.trainer.run.state import Progress, RunState, WorkerHooks, with_full_length
from rlboard.usercode.data_files import check_data


def start_or_resume(
    folder: Path,
    submitted: RunConfig,
    resources: ExitStack,
    hooks: WorkerHooks,
    check_stop: Callable[[], None],
) -> RunState:
    """Build the run's state, and take its folder back to the step that it goes on from.

    `check_stop` is called before each step of evaluation, which it may end by raising.
    """
    commands = LiveCommands(folder, hooks.fence, submitted.code)
    submitted = submitted.model_copy(update={"code": latest_code(folder, submitted.code)})
    check_data(submitted.code)
    with liveness.long_transfer():
        checkpoint, warnings = _find_checkpoint(folder)
    step = checkpoint.metadata.step if checkpoint else 0
    setup = _env_setup(submitted, resources)
    if checkpoint and checkpoint.state:
        commands.rewind(checkpoint.state["commands_done"])
        schedule = ParamSchedule(folder, submitted, done=checkpoint.state.get("stage", 0))
    else:
        commands.rewind(commands.last_done_by(step) if step else 0)
        schedule = ParamSchedule(folder, submitted, done=step - setup.n_envs)
    config = present_config(submitted, commands.carried_out(), schedule.followed())

    seeding.seed_run(seeding.stream_seed(config.seed, seeding.Stream.NETWORKS))
    # A run that began on single copies stays on them, since only they can restore its episodes.
    is_on_single_copies = (
        step and checkpoint and checkpoint.state and VECTOR_STATE not in checkpoint.state["envs"]
    )
    vector_warnings = [] if is_on_single_copies else open_vector_version(submitted, setup)
    envs = make_env_batch(setup)
    envs.reset(seeding.stream_seed(config.seed, seeding.Stream.TRAINING))
    turn_based = issubclass(kind_of(envs), TurnBasedEnvs)
    rows, goals = len(envs.observations), _goal_rules(config, setup)
    agent = Agent(with_full_length(config, submitted), setup.coder, rows, turn_based, goals)
    has_twin = setup.twin_match.twin is not None
    evaluator = Evaluator(submitted, check_stop, envs.episodes.longest, envs.episodes.info_keys, has_twin)
    resources.enter_context(closing(evaluator))
    store = CheckpointStore(folder, hooks.fence, config.evaluation.criterion)
    progress = Progress(step, row_step=step)
    run = RunState(
        folder, hooks, submitted, config, commands, schedule, envs, agent, evaluator, store, progress
    )
    run.warnings += agent.warnings + vector_warnings

    if checkpoint and step:
        warnings += _restore(run, checkpoint)
    else:
        load_initial_weights(folder, config, agent)
        evaluator.try_test_options()
    _rewind_folder(run, checkpoint)
    _announce_start(run, warnings, describe_envs(submitted, setup, envs))
    run.metrics = resources.enter_context(closing(MetricsWriter(folder)))
    if step:
        run.save_timer.restart()
    else:
        # So that a run which is interrupted at once starts afresh, and not from some early weights.
        save_full_checkpoint(run)
    return run


def _find_checkpoint(folder: Path) -> tuple[LoadedCheckpoint | None, list[str]]:
    """The latest intact full checkpoint, or else the latest intact weights, with warnings of damage."""
    warnings: list[str] = []
    for step in state_steps(folder):
        try:
            return read_full_checkpoint(state_path(folder, step)), warnings
        except NewerFormat:
            raise
        except InvalidInput:
            warnings.append(f"the full checkpoint of step {step:,} was damaged, and could not be used")
    if intact := intact_checkpoints(folder):
        return LoadedCheckpoint(*read_weights(checkpoint_path(folder, intact[-1].step)), None), warnings
    return None, warnings


def _env_setup(config: RunConfig, resources: ExitStack) -> EnvSetup:
    params = params_of(config)
    return EnvSetup(
        env_maker(config),
        params.n_envs,
        frames=MODELS[config.model].takes_images,
        rescaled=isinstance(params, OnPolicyParams) and bool(params.rescale_actions),
        is_slow=config.resources.env_seconds is not None,
        masked=bool(params.action_masks),
        resources=resources,
        info_rules=config.info_rules,
        processes=config.env_processes,
        seed=seeding.stream_seed(config.seed, seeding.Stream.NETWORKS),
        compiled=config.backend != "torch",
        made_from=EnvSpec.of_run(config),
    )


def _goal_rules(config: RunConfig, setup: EnvSetup) -> GoalRules | None:
    """For `use_her`, from a copy of its own, so that asking it can change no episode of the run."""
    params = params_of(config)
    if not (isinstance(params, OffPolicyParams) and params.use_her):
        return None
    with seeding.own_random_state(0):
        env = setup.open_env()
        env.reset(seed=0)
        return GoalRules(env)


def _restore(run: RunState, checkpoint: LoadedCheckpoint) -> list[str]:
    """Load a checkpoint into a new run. Returns warnings about what could not be restored."""
    state, step = checkpoint.state, run.progress.step
    try:
        with liveness.long_transfer():
            why_skipped = run.agent.load_state(checkpoint.tensors, state and state["agent"])
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = f"the checkpoint of step {step:,} does not fit the run as it now is ({summarise(error)})"
        raise RlboardError(f"{cause}; has its environment or algorithm been changed?") from error
    if state is None:
        run.envs.reset(seeding.resumed_seed(run.config.seed, step))
        return [run.weights_only_warning("there was no sound full checkpoint")]
    warnings = [run.weights_only_warning(why_skipped)] if why_skipped else []
    warnings += run.restore_episodes(state["envs"])
    capture.restore(run.saved_parts(), state["parts"], run.agent.device)
    seeding.set_global_state(state["globals"], run.agent.device)
    return warnings


def _rewind_folder(run: RunState, checkpoint: LoadedCheckpoint | None) -> None:
    """Set aside the metrics and checkpoints that an earlier attempt wrote after this step."""
    progress = run.progress
    run.hooks.fence()
    with liveness.long_transfer():
        last_row = rewind(run.folder, run.store, progress.step, progress.row_step)
    drop_states(run.folder, after=progress.step if checkpoint and checkpoint.state else -1)
    if checkpoint and checkpoint.state is None:
        # With weights alone, the counters come from what was logged.
        progress.row_step = last_row.get("step", 0)
        run.timings.resume_from_row(last_row)
        run.envs.episodes.count = last_row.get("episodes", 0)
        if (status := status_or_none(run.folder)) and (status.solved_step or 0) <= progress.step:
            progress.solved_step = status.solved_step
    if progress.step:
        save_weights_if_new(run)


def _announce_start(run: RunState, warnings: list[str], about_envs: dict[str, str | None]) -> None:
    agent, progress = run.agent, run.progress
    run.write_status(
        device=device_name(agent.device),
        backend=agent.backend,
        **about_envs,
        solved_step=progress.solved_step,
    )
    if run.config.stop and not run.commands.is_extended():
        run.write_status(stop_reason=progress.stop_reason)
    if run.hooks.interruption or warnings:
        run.commands.record_recovery(progress.step, run.hooks.interruption, warnings)
    if isinstance(run.envs, VectorEnvs):
        run.hooks.log("the environment's vector version steps its copies")
    if progress.step:
        run.hooks.log(f"going on from step {progress.step:,}")
    for warning in warnings:
        run.hooks.log(warning)
