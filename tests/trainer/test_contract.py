"""What every algorithm must do, with every model for vectors that it takes, and for an MLP on both backends.

`test_pixels.py` asks the same of `impala`, and `test_cnn.py` of `cnn`. Learning on torch is slow, so the
longer tests share those cases out. `test_compiled.py` holds each algorithm's two backends together.
"""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from harness import MEMORY_MODELS, read_rows, train_here
from rlboard import InvalidInput, RlboardError, load_networks, load_policy, make_env
from rlboard.rundir.checkpoints import read_index
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.metrics import PHASE_SECONDS, PHASES
from rlboard.trainer.evaluation import play
from rlboard.trainer.seeding import Stream, stream_seed

REPLAY = {"batch_size": 32, "train_freq": 2}
PARAMS = {
    "dqn": REPLAY | {"target_sync_updates": 10},
    "ppo": {"n_steps": 32, "n_epochs": 4, "batch_size": 64},
    "a2c": {"n_steps": 6, "use_rms_prop": False},
    "ddpg": REPLAY | {"tau": 0.1, "noise_std": 0.3, "learning_rate": 0.005},
    "td3": REPLAY | {"tau": 0.1, "noise_std": 0.3, "learning_rate": 0.005},
    "sac": REPLAY | {"tau": 0.1, "ent_coef": 0.01},
    "tqc": REPLAY | {"tau": 0.1, "ent_coef": 0.01, "n_quantiles": 5, "top_quantiles_to_drop_per_net": 1},
}
MLPS = [(name, "mlp", backend) for name in ALGORITHMS for backend in ("numba", "torch")]
# In torch it is SAC but for its loss, and `test_compiled.py` holds the two backends together.
MLPS.remove(("tqc", "mlp", "torch"))
MEMORIES = [
    (name, model, "auto")
    for name, entry in ALGORITHMS.items()
    for model in entry.models
    if model in MEMORY_MODELS
]
SMALL = {"every": 500, "episodes": 3, "validation_episodes": 3, "test_episodes": 20}
OFF = {"every": 0, "test_episodes": 0}
CLOCKS = {"time", "steps_per_second", *(PHASE_SECONDS + phase for phase in PHASES)}

CASE = ("algorithm", "model", "backend")
KERNELS = [case for case in MLPS if "numba" in case]
QUICK_CASES = [*KERNELS, ("a2c", "gru", "auto")]


def on_torch(*algorithms):
    return [(name, "mlp", "torch") for name in algorithms]


def third_of_memories(third):
    """Each third has every memory and every algorithm that takes one. The three together have every pair."""
    algorithms = list(dict.fromkeys(name for name, _, _ in MEMORIES))
    return [
        case for case in MEMORIES if (algorithms.index(case[0]) + MEMORY_MODELS.index(case[1])) % 3 == third
    ]


def for_each(cases):
    """Torch takes seconds to learn what the kernels do in a tenth of one, so most of its cases are slow."""
    marked = [case if case in QUICK_CASES else pytest.param(*case, marks=pytest.mark.slow) for case in cases]
    return pytest.mark.parametrize(CASE, marked)


every_pair = for_each(MLPS + MEMORIES)
every_memory = for_each(MEMORIES)


@pytest.fixture
def train(algorithm, model, backend, tmp_path):
    def train(env="Toy-v0", params=None, env_kwargs=None, **fields):
        shared = {"learning_rate": 0.01, "hidden_dim": 16, "n_envs": 2, "gamma": 0.5}
        continuous = {} if "discrete" in ALGORITHMS[algorithm].action_spaces else {"continuous": True}
        spec = {"env": env, "algorithm": algorithm, "model": model, "steps": 1500, "evaluation": SMALL}
        spec |= {
            "backend": backend,
            "params": shared | PARAMS[algorithm] | (params or {}),
            "env_kwargs": continuous | (env_kwargs or {}),
        }
        return train_here(tmp_path, spec | fields)

    return train


def weights(folder, which="latest"):
    return folder / "checkpoints" / f"{which}.safetensors"


def outcome(folder, without=CLOCKS):
    rows = [{key: value for key, value in row.items() if key not in without} for row in read_rows(folder)]
    return rows, weights(folder).read_bytes()


def replayed(path, episodes, seed):
    policy = load_policy(path)
    env = make_env(policy.env, policy.env_kwargs)
    return np.mean([episode.score for episode in play(policy, env, episodes, seed)])


@every_pair
def test_it_refuses_spaces_that_it_cannot_handle(train, algorithm):
    entry = ALGORITHMS[algorithm]
    refused = [("Lettered-v0", False, "no algorithm handles"), ("Ragged-v0", False, "fixed vector")]
    if "box" not in entry.action_spaces:
        refused.append(("Toy-v0", True, r"continuous \(box\) action space.*'ppo'"))
    if "discrete" not in entry.action_spaces:
        refused.append(("Toy-v0", False, "discrete action space.*'dqn'"))
        refused.append(("Unbounded-v0", False, "unbounded .* use 'ppo' or 'a2c'$"))
    for env, continuous, says in refused:
        with pytest.raises(InvalidInput, match=says):
            train(env, env_kwargs={"continuous": continuous})


@for_each(MLPS + third_of_memories(0))
def test_it_learns_from_dictionaries_and_tuples(train):
    assert read_rows(train("Structured-v0", steps=1000))[-1]["test_return"] >= 9


@for_each(KERNELS + on_torch("dqn", "a2c", "td3"))
def test_it_learns_from_boxes(train):
    assert replayed(weights(train("Toy-v0"), "best"), 20, seed=0) >= 9


@for_each(KERNELS + on_torch("ppo", "ddpg", "sac"))
def test_it_learns_from_discrete_values(train):
    assert replayed(weights(train("Coin-v0"), "best"), 20, seed=0) >= 9


@every_memory
def test_it_remembers_unless_it_is_frozen(train, model):
    plastic = {"eta_init": 0.5} if model.startswith("mpn") else {}
    score = replayed(weights(train("Recall-v0", plastic | {"gamma": 0.9}), "best"), 100, seed=0)
    assert score < 0.65 if model == "mpn-frozen" else score == 1


@for_each(MLPS + third_of_memories(1))
def test_the_seed_decides_the_metrics_and_the_weights_and_evaluation_changes_no_training(train, model):
    steps = 280 if model == "mlp" else 400  # DQN with a memory starts to learn later.
    scored, often = CLOCKS | {"eval_return", "test_return"}, SMALL | {"every": 134, "test_episodes": 1}
    first, again, unevaluated, other = (
        train("GlobalRandom-v0", seed=seed, steps=steps, log_every=2, evaluation=evaluation)
        for seed, evaluation in ((3, often), (3, often), (3, OFF), (4, OFF))
    )
    assert any("loss" in row for row in read_rows(first))
    assert outcome(first) == outcome(again)
    assert outcome(first, scored) == outcome(unevaluated, scored)
    assert outcome(unevaluated)[0] != outcome(other)[0]


@every_pair
def test_the_file_takes_the_same_actions_as_the_network_that_was_saved(train, model):
    """The environment pays a fingerprint of the actions."""
    layers = {"num_layers": 2} | ({} if model == "mlp" else {"net_arch": [8]})
    folder = train("Fingerprint-v0", layers, steps=400, evaluation=SMALL | {"test_episodes": 0})
    assert read_rows(folder)[-1]["eval_return"] == replayed(
        weights(folder), 3, stream_seed(0, Stream.EVALUATION)
    )

    stored = load_file(weights(folder))
    loaded = torch.nn.ModuleDict(load_networks(weights(folder))).state_dict()
    assert loaded.keys() == stored.keys()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in stored.items())


def first_value(networks, model):
    """Of the one state of `Constant`, as an episode starts."""
    one = torch.ones(1, 1)
    if "q" in networks:
        return (networks["q"](one) if model == "mlp" else networks["q"](one[None])[0]).max()
    if "critic_target" in networks:
        return networks["critic"](one, networks["actor"](one)[:, :1].tanh()).mean()
    actor = networks["actor"]
    return networks["critic"](one if model == "mlp" else actor.memory(one[None], actor.initial_state(1))[0])


@for_each(MLPS + third_of_memories(2))
@pytest.mark.parametrize("terminates", [True, False])
def test_truncation_bootstraps_and_termination_does_not(train, algorithm, model, terminates):
    """With a reward of 1 for ever and gamma 0.5, the value is 2.

    The one state that follows a truncation is, to a memory, a second step. Its value is never trained, and
    need not be 2, so there the check is that the first step's value rests on it.
    """
    params = {"activation": "tanh", "learning_rate_schedule": "linear"}
    params |= {"sac": {"ent_coef": 0}, "ppo": {"n_steps": 8}}.get(algorithm, {})
    folder = train("Constant-v0", params, {"terminates": terminates}, steps=1000, evaluation=OFF)
    networks = load_networks(weights(folder))
    following, twice = 2, torch.ones(2, 1, 1)
    if model != "mlp" and algorithm == "dqn":
        following = networks["q_target"](twice)[0][1].max().item()
    elif model != "mlp":
        actor = networks["actor"]
        following = networks["critic"](actor.memory(twice, actor.initial_state(1))[0][1]).item()
    assert following > 0.5
    expected = 1 if terminates else 1 + 0.5 * following
    assert first_value(networks, model).item() == pytest.approx(expected, abs=0.06)


@for_each(KERNELS + on_torch("dqn", "ppo", "sac") + [case for case in MEMORIES if case[1] == "gru"])
def test_one_policy_learns_for_players_who_come_and_go(train):
    last = read_rows(train("Relay-v0"))[-1]
    assert last["test_return"] >= 9
    assert (last["step"], last["episode_length"]) == (1500, 8)
    assert last["player_return/early"] <= 4 < last["player_return/late"] <= 6
    assert last["train_return"] == pytest.approx(last["player_return/early"] + last["player_return/late"])


@for_each(KERNELS + on_torch("dqn", "ppo"))
def test_steps_only_rise_and_end_at_the_budget(train):
    rows = read_rows(train(steps=1010))
    steps = [row["step"] for row in rows]
    assert steps == sorted(set(steps))
    assert [row["step"] for row in rows if "eval_return" in row] == [500, 1000, 1010]
    assert rows[-1]["episode_length"] == 10


@every_pair
def test_a_reward_that_is_not_finite_fails_the_run_and_keeps_good_weights(train, tmp_path):
    with pytest.raises(RlboardError, match="diverged"):
        train(env_kwargs={"fault": "nan"}, evaluation=OFF)
    [folder] = (tmp_path / "runs").iterdir()
    assert read_index(folder).latest >= 100
    assert all(tensor.isfinite().all() for tensor in load_file(weights(folder)).values())
