"""One side of a comparison in `speed.py`: a process that trains a slice of steps whenever it is told to.

It reads a workload as a line of JSON. After each slice it prints its totals, and waits for another line.
It imports only the library that it is asked for, since each may have an interpreter of its own.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

Workload = dict[str, Any]


def take_turns(step: int, updates: int, params: dict[str, Any]) -> None:
    totals = {"cpu": time.process_time(), "step": step, "updates": updates, "params": params}
    print(json.dumps(totals), flush=True)
    if not sys.stdin.readline():
        sys.exit()


def _spec(workload: Workload) -> dict[str, Any]:
    """It goes on a little past the last slice, so that the end of a run is not timed."""
    evaluation = {"every": 10**9, "episodes": 1, "validation_episodes": 1, "test_episodes": 0}
    steps = workload["slices"] * workload["slice_steps"] + 64
    return {**workload["spec"], "steps": steps, "log_every": workload["log_every"], "evaluation": evaluation}


def _reporter(workload: Workload, config: Any, count_updates: Callable[[], int]) -> Callable[..., None]:
    def report(step: int, row: dict[str, Any]) -> None:
        if step % workload["slice_steps"] == 0:
            take_turns(step, count_updates(), config.params)

    return report


def _steps_of(optimizer: Any) -> int:
    return int(next(iter(optimizer.state.values()))["step"])


def with_rlboard(workload: Workload, folder: Path) -> None:
    from rlboard.env_factory.inspection import inspect_here
    from rlboard.spec.resolve import resolve
    from rlboard.spec.run import RunSpec
    from rlboard.trainer.run.loop import TrainingLoop
    from rlboard.trainer.run.resume import start_or_resume
    from rlboard.trainer.run.state import WorkerHooks

    def count_updates() -> int:
        algorithm: Any = run.agent.algorithm
        return _steps_of((getattr(algorithm, "optimizers", None) or [algorithm.actor_critic.optimizer])[0])

    [config] = resolve(RunSpec.parse(_spec(workload)), inspect_here)
    with ExitStack() as resources:
        run = start_or_resume(folder, config, resources, WorkerHooks(), lambda: None)
        TrainingLoop(run, lambda: False, _reporter(workload, config, count_updates)).train()


def with_first_release(workload: Workload, folder: Path) -> None:
    """Commit aa7bf61, whose modules have other names."""
    from importlib import import_module

    def count_updates() -> int:
        algorithm = training.agent.algorithm
        is_compiled = hasattr(algorithm, "optimiser")
        return int(algorithm.optimiser.steps) if is_compiled else _steps_of(algorithm.optimizer)

    spec = import_module("rlboard.spec.run").RunSpec.parse(_spec(workload))
    [config] = import_module("rlboard.spec.resolve").resolve(spec)
    with ExitStack() as resources:
        training = import_module("rlboard.trainer.loop").Training(folder, config, resources, lambda: False)
        training.run(_reporter(workload, config, count_updates))


def with_rejax(workload: Workload, folder: Path) -> None:
    """Rejax's PPO with rlboard's parameters. A slice is one compiled call, which logs nothing."""
    import jax
    import rejax

    params = workload["params"]
    rollout = params["n_envs"] * params["n_steps"]
    same = ("learning_rate", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")
    ppo = rejax.PPO.create(
        env=workload["spec"]["env"],
        agent_kwargs={"hidden_layer_sizes": params["net_arch"], "activation": params["activation"]},
        num_envs=params["n_envs"],
        num_steps=params["n_steps"],
        num_epochs=params["n_epochs"],
        num_minibatches=rollout // params["batch_size"],
        clip_eps=params["clip_range"],
        normalize_observations=params["normalize_observations"],
        normalize_rewards=params["normalize_rewards"],
        **{name: params[name] for name in same},
    )

    def train_slice(state: Any) -> Any:
        rollouts = workload["slice_steps"] // rollout
        return jax.lax.fori_loop(0, rollouts, lambda _, each: ppo.train_iteration(each), state)

    state = jax.jit(ppo.init_state)(jax.random.PRNGKey(0))
    compiled = jax.jit(train_slice).lower(state).compile()
    for _ in range(workload["slices"]):
        state = jax.block_until_ready(compiled(state))
        take_turns(int(state.global_step), int(state.actor_ts.step), params)


def main(library: str) -> None:
    train = {"rlboard": with_rlboard, "aa7bf61": with_first_release, "Rejax": with_rejax}[library]
    if library != "Rejax":
        import torch

        torch.set_flush_denormal(True)
    while line := sys.stdin.readline():
        with tempfile.TemporaryDirectory() as scratch:
            train(json.loads(line), Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1])
