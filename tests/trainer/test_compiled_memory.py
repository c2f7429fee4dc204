"""The compiled backend against torch's autograd for the models with memory, on the same experience."""

import json
import pkgutil
import tracemalloc

import numpy as np
import pytest
import torch
from safetensors.torch import load

import masked_envs  # noqa: F401
import toy_envs  # noqa: F401
import turn_games  # noqa: F401
from harness import new_folder, train_here, train_in, weights_of
from rlboard import make_env
from rlboard.rundir.commands import read_events
from rlboard.rundir.grants import latest_config
from rlboard.rundir.status import read_status
from rlboard.spec.algorithms import ALGORITHMS, compiled_implementation
from rlboard.spec.models import MODELS
from rlboard.trainer.agent import Agent
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.checkpoints import capture, weights
from rlboard.trainer.compiled.policy import compiled_policy
from rlboard.trainer.envs.turn_based import TurnBasedEnvs
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.masked_steps import MaskedSteps
from stepping import new_batch, step_envs

STEPS = 72
POLE, PENDULUM = ("CartPole-v1", {"max_episode_steps": 13}), ("Pendulum-v1", {"max_episode_steps": 7})
RELAY, BOX_RELAY = ("Relay-v0", {}), ("Relay-v0", {"continuous": True})
GAME, CUT_GAME = ("Scripted-v0", {}), ("Scripted-v0", {"truncates": True})
DOORS = {kind: ("Doors-v0", {"actions": kind}) for kind in ("discrete", "multi_discrete", "multi_binary")}
MASKED, NORMALISED = {"action_masks": True}, {"normalize_observations": True, "normalize_rewards": True}
ROLLOUT = {"n_steps": 11, "ent_coef": 0.05, "first_action_bias": 0.5, "learning_rate_schedule": "linear"}
EPOCHS = ROLLOUT | {"batch_size": 9, "n_epochs": 2, "clip_range": 0.02}
REPLAY = {"learning_starts": 20, "batch_size": 3, "buffer_size": 31, "train_freq": 4, "burn_in": 3}
REPLAY |= {"target_sync_updates": 2, "exploration_final_eps": 0.3}
PLASTIC, DEEP = {"eta_init": 0.3, "lambda_init": 0.7}, {"num_layers": 2, "net_arch": [7]}
CASES = [
    ("a2c", "mpn", POLE, ROLLOUT | PLASTIC | DEEP | {"use_rms_prop": False}),
    ("a2c", "lstm", BOX_RELAY, ROLLOUT | NORMALISED | {"first_action_bias": 0}),
    ("a2c", "gru", CUT_GAME, ROLLOUT | MASKED | {"sequence_length": 2, "n_steps": 7}),
    ("ppo", "lstm", POLE, EPOCHS | DEEP),
    ("ppo", "mpn", GAME, EPOCHS | PLASTIC | MASKED | {"sequence_length": 2, "input_map_dim": 0}),
    ("dqn", "gru", POLE, REPLAY | DEEP),
    ("dqn", "mpn", GAME, REPLAY | PLASTIC | MASKED | {"double_q": True, "sequence_length": 2}),
]
MORE_CASES = [
    ("a2c", "rnn", GAME, ROLLOUT | MASKED | {"n_steps": 1, "sequence_length": 1}),
    ("a2c", "mpn-frozen", DOORS["multi_binary"], ROLLOUT | MASKED | DEEP),
    ("ppo", "rnn", PENDULUM, EPOCHS | NORMALISED | {"sequence_length": 64, "batch_size": 64}),
    ("ppo", "gru", DOORS["multi_discrete"], EPOCHS | MASKED),
    ("ppo", "mpn", RELAY, EPOCHS | PLASTIC | {"sequence_length": 1}),
    ("dqn", "lstm", DOORS["discrete"], REPLAY | MASKED | {"double_q": True, "max_grad_norm": 0.05}),
    ("dqn", "rnn", RELAY, REPLAY | {"burn_in": 0}),
    ("dqn", "mpn-frozen", POLE, REPLAY),
]
SMALL = {"n_envs": 2, "hidden_dim": 19, "sequence_length": 4}


def slow(cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


class Side:
    """An algorithm on one backend, with environments of its own."""

    def __init__(self, backend, name, model, env, params):
        self.params = params = ALGORITHMS[name].params_for(model).parse(SMALL | params)
        masked = bool(params.action_masks)
        self.envs = envs = new_batch(lambda: make_env(*env), params.n_envs, seed=1, masked=masked)
        rows, turn_based = len(envs.observations), isinstance(envs, TurnBasedEnvs)
        task = Task(envs.coder, STEPS, 2, torch.device("cpu"), rows, model, masked, turn_based)
        by_backend = {"numba": compiled_implementation(name, model), "torch": ALGORITHMS[name].implementation}
        torch.manual_seed(0)
        self.algorithm = pkgutil.resolve_name(by_backend[backend])(params, task)

    @property
    def steps(self):
        return MaskedSteps(self.algorithm, self.envs) if self.params.action_masks else self.algorithm

    def act(self, step):
        return self.steps.act(self.envs.observations.copy(), step)

    def learn(self, actions, step):
        if outcome := getattr(self.algorithm, "outcome", None):
            self.envs.step(actions, outcome)
        return self.steps.learn(outcome or step_envs(self.envs, actions), step + self.params.n_envs)

    def take_over(self, other):
        weights.restore(self.algorithm.networks, weights.gather(other.algorithm.networks, None))
        capture.restore(self.algorithm, capture.capture(other.algorithm), torch.device("cpu"))
        self.envs = other.envs


@pytest.mark.parametrize(("name", "model", "env", "params"), CASES + slow(MORE_CASES))
def test_actions_losses_gradients_and_weights_are_those_of_autograd(name, model, env, params):
    ours, theirs = (Side(backend, name, model, env, params) for backend in ("numba", "torch"))
    flat = getattr(ours.algorithm, "learner", None) or ours.algorithm.actor_critic
    flat, rounds = flat.weights, 0
    for step in range(0, STEPS, 2):
        choices, wanted = ours.act(step), theirs.act(step)
        assert choices == pytest.approx(wanted, abs=1e-4)
        expected = theirs.learn(choices.astype(wanted.dtype), step)
        assert ours.learn(choices, step) == pytest.approx(expected, rel=2e-4, abs=2e-6)
        rounds += bool(expected)
        clip = min(1, ours.params.max_grad_norm / (np.linalg.norm(flat.gradient) + 1e-6))
        for key, network in theirs.algorithm.networks.items() if expected else ():
            for path, parameter in network.named_parameters():
                own = ours.algorithm.networks[key].get_parameter(path)
                assert (own - parameter).abs().max() < 1e-5, f"{key}.{path}"
                if parameter.grad is not None:
                    error = (float(clip) * flat.view(flat.gradient, own) - parameter.grad).abs().max()
                    assert error <= 1e-3 * parameter.grad.abs().max() + 1e-7, f"gradient of {key}.{path}"
    assert rounds >= 4


def final_weights(case, backends):
    """Each step is taken by the next of the backends. Where that is named, it is restored from the last."""
    side = Side("numba", *case)
    for step, backend in zip(range(0, STEPS, 2), backends, strict=True):
        if backend:
            side, last = Side(backend, *case), side
            side.take_over(last)
        side.learn(side.act(step), step)
    return weights.gather(side.algorithm.networks, None)


@pytest.mark.parametrize(("name", "model", "env", "params"), [CASES[0], *slow(CASES[2:])])
def test_state_is_restored_exactly_and_crosses_backends(name, model, env, params):
    case, three_steps = (name, model, env, params), [None, None]
    alone = final_weights(case, [None] * 36)
    torch.testing.assert_close(final_weights(case, [*three_steps, "numba"] * 12), alone, rtol=0, atol=0)
    crossed = final_weights(case, [*three_steps, "torch", *three_steps, "numba"] * 6)
    torch.testing.assert_close(crossed, alone, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("name", "model", "env", "params"), slow([CASES[0], CASES[1], CASES[5]]))
def test_a_run_that_was_paused_on_torch_goes_on_on_numba_by_default(tmp_path, name, model, env, params):
    spec = {"env": env[0], "env_kwargs": env[1], "algorithm": name, "model": model, "params": SMALL | params}
    spec |= {"steps": 100, "backend": "torch", "preset": False}
    spec["evaluation"] = {"every": 50, "episodes": 1, "validation_episodes": 1, "test_episodes": 0}
    alone, folder, rows = train_here(tmp_path, spec), new_folder(tmp_path, spec), []
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: 50 in rows, report=lambda step, row: rows.append(step))
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"backend": "auto"}))

    ended = load(weights_of(train_in(folder)))
    assert (read_status(folder).backend, read_events(folder)) == ("numba", [])
    torch.testing.assert_close(ended, load(weights_of(alone)), rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", ["gru", "mpn"])
def test_a_policy_on_kernels_keeps_a_memory_for_each_player_until_it_is_reset(tmp_path, model):
    spec = {"env": "Pendulum-v1", "algorithm": "a2c", "model": model, "params": DEEP}
    coder = new_batch(lambda: make_env("Pendulum-v1")).coder
    policy = Agent(latest_config(new_folder(tmp_path, spec)), coder, rows=1).policy()
    torch.nn.init.normal_(policy.network.head.linears[-1].weight, std=0.3)
    quick = compiled_policy(policy, exact=False)
    assert quick is not policy
    assert compiled_policy(policy, exact=True) is policy
    for episode in np.random.default_rng(0).normal(size=(2, 6, 3)).astype(np.float32):
        policy.reset()
        quick.reset()
        for observation, player in zip(episode, "ababaa", strict=True):
            assert quick.act(observation, player) == pytest.approx(policy.act(observation, player), abs=1e-5)


def test_a_rollout_that_does_not_fit_the_run_is_refused():
    longer, shorter = (Side("numba", "a2c", "gru", POLE, {"n_steps": n_steps}) for n_steps in (9, 4))
    for step in range(0, 8, 2):
        longer.learn(longer.act(step), step)
    with pytest.raises(ValueError, match="do not fit the run's n_steps"):
        shorter.take_over(longer)


@pytest.mark.parametrize(("name", "model", "env", "params"), [CASES[0], CASES[3], CASES[5]])
def test_divergence_is_noticed(name, model, env, params):
    side = Side("numba", name, model, env, params)
    next(side.algorithm.networks[side.algorithm.acting_network].parameters()).data.fill_(np.nan)
    with pytest.raises(Diverged):  # noqa: PT012
        for step in range(0, STEPS, 2):
            side.learn(side.act(step), step)


@pytest.mark.parametrize("model", ["rnn", "lstm", "mpn", "mpn-frozen"])
def test_an_update_takes_no_more_memory_than_the_limits_expect(model):
    """They allow each step twice its layers' outputs and an MPN's matrices, and double that for saving."""
    params = {"n_envs": 32, "n_steps": 36, "hidden_dim": 64, "num_layers": 2, "sequence_length": 8}
    side = Side("numba", "a2c", model, ("rlboard/GoNogo-v0", {}), params)
    for _ in range(35):
        side.learn(side.act(0), 0)
    tracemalloc.start()
    assert side.learn(side.act(0), 0)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = MODELS[model].size(side.params.model_dump(), 3, 2, {})
    assert most / 4 < 32 * 36 * 2 * 2 * (3 + size.activations + size.plastic_state)
