"""Turn-based games. `turn_games.Scripted` has the moves and the rewards that the values come from."""

import itertools
import json
from contextlib import closing

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from harness import cli, cli_json, new_folder, read_rows, train_here, train_in, weights_of
from rlboard import InvalidInput, export_onnx, load_policy, make_env, record_policy
from rlboard.cli.local_client import LocalClient
from rlboard.env_factory.inspection import inspect_env, inspect_here
from rlboard.env_factory.make import build_env
from rlboard.rundir.commands import read_events
from rlboard.rundir.layout import DataFolder
from rlboard.search.plan import plan
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import OWNER, UNTRUSTED
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.sweep import SweepSpec
from rlboard.trainer.agent import Agent
from rlboard.trainer.buffers.transitions import new_outcome
from rlboard.trainer.envs.batch import EnvSetup, make_env_batch
from rlboard.trainer.envs.game_results import result_of
from rlboard.trainer.envs.info_values import mean_by_key
from rlboard.trainer.evaluation import play
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.masked_steps import MaskedSteps
from stepping import new_batch, step_envs
from turn_games import Scripted, first_free

TICTACTOE, BEST = "classic/tictactoe-v3", "checkpoints/best.safetensors"
SMALL = {
    "ppo": {"n_steps": 8, "n_epochs": 1, "batch_size": 8, "normalize_observations": True},
    "a2c": {"n_steps": 1, "normalize_rewards": True},
    "dqn": {"learning_starts": 16, "batch_size": 4, "buffer_size": 40},
}
MEMORY = {"hidden_dim": 4, "sequence_length": 2}
slow = pytest.mark.slow


def spec_of(algorithm="ppo", params=None, opponent=None, **fields):
    evaluation = {"every": 48, "episodes": 2, "validation_episodes": 2, "test_episodes": 4}
    spec = {"env": TICTACTOE, "algorithm": algorithm, "steps": 48, "log_every": 48, "preset": False}
    params = {"n_envs": 2} | SMALL.get(algorithm, {}) | (params or {})
    return spec | {"params": params, "evaluation": evaluation | {"opponent": opponent}} | fields


class Rule:
    def __init__(self, choose):
        self.choose = choose

    def reset(self):
        pass

    def act(self, observation, player=None):
        return self.choose(observation)


@pytest.mark.parametrize("truncates", [False, True])
def test_a_transition_runs_from_one_turn_of_a_player_to_its_next(truncates):
    envs, seen = new_batch(lambda: Scripted(truncates), masked=True), []
    for move in range(6):
        # The mover's row has an allowed action, and the others have one that must not be used.
        actions = np.array([(move + 1) % 3 if player == Scripted.ORDER[move] else 9 for player in "abc"])
        masks = envs.action_masks().copy()
        outcome = step_envs(envs, actions)
        for row in np.flatnonzero(outcome.present):
            [before], [after] = outcome.observation[row], outcome.next_observation[row]
            assert masks[row].tolist() == [action != before % 3 for action in range(3)]
            if not outcome.terminated[row]:
                assert envs.next_action_masks()[row].tolist() == [action != after % 3 for action in range(3)]
            after = "end" if outcome.terminated[row] else after
            seen.append((move, "abc"[row], before, outcome.action[row], outcome.reward[row], after))
        assert outcome.truncated.tolist() == [truncates and move == 5] * 2 + [False]
    last = 6 if truncates else "end"
    assert seen == [
        (0, "a", 0, 1, 1, 1),
        (3, "a", 1, 2, 2 + 4 + 8, 4),
        (3, "c", 3, 1, 200, "end"),
        (4, "b", 2, 0, 20 + 40, 5),
        (5, "a", 4, 2, 16, last),
        (5, "b", 5, 0, 80, last),
    ]
    assert envs.episodes.metrics() == {
        "player_return/a": 31,
        "player_return/b": 150,
        "player_return/c": 300,
        "train_info/won/a": 0,
        "train_info/won/b": 0,
        "train_info/won/c": 1,
        "train_info/drawn": 0,
        "episode_length": 6,
        "episodes": 1,
    }


def agent_for(algorithm, params, **fields):
    """An agent on `Scripted`, and a function that makes some moves with it."""
    spec = {"env": "Scripted-v0", "algorithm": algorithm, "params": params, "steps": 100} | fields
    [config] = resolve(RunSpec.parse(spec), inspect_here)
    setup = EnvSetup(lambda: Scripted(**config.env_kwargs), masked=True, frames=config.model == "impala")
    envs = make_env_batch(setup)
    envs.reset(0)
    agent = Agent(config, setup.coder, 3, turn_based=True)
    steps = MaskedSteps(agent.algorithm, envs)

    def make_moves(count):
        for _ in range(count):
            observations = envs.observations.copy()
            actions = steps.act(observations, 0)
            outcome = agent.outcome or new_outcome(observations, actions)
            envs.step(actions, outcome)
            steps.learn(outcome, 1)

    return agent.algorithm, make_moves


def advantages_by_observation(actor_critic, backend):
    rows = actor_critic.whole_rollout
    observations = actor_critic.rollout.stored.observation.reshape(-1)[rows]
    if backend == "torch":
        return dict(zip(observations, actor_critic.samples.advantage[rows].tolist(), strict=True))
    return dict(zip(observations, actor_critic.advantage[rows], strict=True))


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_advantages_follow_each_players_own_turns_also_across_rollouts(backend):
    """With V(n) = n and gamma = lambda = 1/2, move 1 has the error 14 + 4/2 - 1, and move 0 has 1 + 1/2."""
    for n_steps, rollouts in [
        (6, [{0: 1.5 + 18 / 4, 1: 15 + 12 / 4, 4: 12, 2: 60.5 + 75 / 4, 5: 75, 3: 197}]),
        (4, [{0: 1.5 + 15 / 4, 1: 15, 3: 197}, {2: 60.5 + 75 / 4, 5: 75, 4: 12, 0: 1.5}]),
    ]:
        params = {"n_steps": n_steps, "gamma": 0.5, "gae_lambda": 0.5, "net_arch": []}
        algorithm, make_moves = agent_for("a2c", params, backend=backend)
        algorithm.train = lambda progress: {}
        [layer] = algorithm.actor_critic.critic.linears
        layer.weight.data.fill_(1)
        for expected in rollouts:
            make_moves(n_steps)
            assert advantages_by_observation(algorithm.actor_critic, backend) == expected


def test_the_value_of_an_images_next_observation_is_that_of_the_players_next_turn():
    params = {"n_steps": 4, "gamma": 0.5, "gae_lambda": 0.5, "channels": [2], "net_arch": [2]}
    algorithm, make_moves = agent_for("a2c", params, model="impala", env_kwargs={"image": True})
    actor_critic, algorithm.train = algorithm.actor_critic, lambda progress: {}
    actor_critic._predict = lambda frames: (np.zeros((len(frames), 3), np.float32), frames[:, 0] * 1.0)
    make_moves(4)
    assert actor_critic.samples.advantage[actor_critic.whole_rollout].tolist() == [1.5 + 15 / 4, 15, 197]


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_players_memory_sees_each_of_its_own_turns_once(name):
    params = {"hidden_dim": 4, "sequence_length": 8} | ({"n_steps": 6} if name == "ppo" else {})
    algorithm, make_moves = agent_for(name, params, model="gru", backend="torch")
    algorithm.train = lambda progress: {}
    network = algorithm.networks[algorithm.acting_network]
    make_moves(5)
    stepper = getattr(algorithm, "actor_critic", algorithm).stepper
    for row, completed in enumerate([[0.0, 1.0], [2.0]]):
        _, state = network(torch.tensor(completed).reshape(-1, 1, 1), network.initial_state(1))
        torch.testing.assert_close(stepper.state[row], state[0])
    make_moves(1)
    if name == "ppo":
        indices, lengths, _ = algorithm.actor_critic.sequences
        inputs = algorithm.actor_critic.samples.observation[indices].numpy()
    else:
        batch = algorithm.replay.gather(np.arange(3))
        inputs, lengths = batch.inputs, batch.learned.sum(axis=0)
        assert batch.reward.tolist() == [1, 60, 200, 14, 80, 16]
        assert batch.terminated.tolist() == [False, False, True, False, True, True]
    sequences = [inputs[:length, column, 0].tolist() for column, length in enumerate(lengths)]
    assert sorted(sequences) == [[0, 1, 4], [2, 5], [3]]


def test_evaluation_takes_each_side_in_turn_and_a_trace_adds_up_to_the_return():
    steps, rule = [], Rule(lambda observation: int(observation[0] + 1) % 3)
    episodes = list(play(rule, Scripted(), 3, seed=0, on_step=steps.append))
    assert [(episode.score, episode.info["is_success"]) for episode in episodes] == [
        (31, 0),
        (150, 0),
        (300, 1),
    ]
    assert episodes[2].info == {
        "is_success": 1,
        "won": 1,
        "drawn": 0,
        "lost": 0,
        "won/c": 1,
        "drawn/c": 0,
        "lost/c": 0,
        "return/c": 300,
    }
    traced = [(step.player, step.observation[0], step.reward) for step in steps]
    assert traced == [("a", 0, 1), ("a", 1, 14), ("a", 4, 16), ("b", 2, 70), ("b", 5, 80), ("c", 3, 300)]
    assert [result_of({"a": 1, "b": 1, "c": c}, "a") for c in (0, 1, 2)] == ["won", "drawn", "lost"]


@slow
def test_random_play_wins_58_percent_of_tic_tac_toe_when_it_starts_and_29_when_it_does_not():
    random = np.random.default_rng(0)
    rule = Rule(lambda observation: random.choice(np.flatnonzero(observation["action_mask"])))
    means = mean_by_key(episode.info for episode in play(rule, make_env(TICTACTOE), 2400, seed=0))
    # The exact shares are 737/1260, 121/420 and 8/63. Three standard errors are about 0.04.
    shares = [means["won/player_1"], means["won/player_2"], means["drawn"]]
    assert shares == pytest.approx([0.585, 0.288, 0.127], abs=0.04)


def test_the_opponent_is_seeded_by_the_episode_or_is_a_rule():
    env, rule = make_env(TICTACTOE), Rule(first_free)
    games = list(play(rule, env, 8, seed=0))
    assert games[3:] == list(play(rule, env, 5, seed=3))
    assert len({game.length for game in games}) > 1
    # Both fill the squares in order, so the first player has 2, 4 and 6 after seven moves.
    against_rule = build_env(EnvSpec(TICTACTOE, opponent="turn_games:Counting"), OWNER)
    assert [game[:2] for game in play(rule, against_rule, 4, seed=0)] == [(1, 7), (-1, 7)] * 2


@pytest.mark.parametrize(
    "spec",
    [
        spec_of("ppo"),
        spec_of("dqn"),
        spec_of("a2c", {"n_envs": 1, "normalize_observations": True}, backend="torch"),
        pytest.param(spec_of("a2c", env="classic/connect_four-v3"), marks=slow),
        pytest.param(spec_of("ppo", backend="torch", model="cnn"), marks=slow),
        pytest.param(spec_of("dqn", backend="torch", env="turn_games:Scripted"), marks=slow),
        pytest.param(spec_of("ppo", env="Scripted-v0", env_kwargs={"continuous": True}), marks=slow),
        pytest.param(spec_of("ppo", env_processes=2), marks=slow),
        pytest.param(spec_of("ppo", MEMORY, model="gru"), marks=slow),
        pytest.param(spec_of("a2c", MEMORY, model="lstm"), marks=slow),
        pytest.param(spec_of("dqn", MEMORY, model="gru"), marks=slow),
    ],
)
def test_resuming_in_the_middle_of_a_game_is_exact(tmp_path, spec):
    folder, calls = new_folder(tmp_path, spec), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 13)
    assert weights_of(train_in(folder)) == weights_of(train_here(tmp_path, spec))
    assert [warning for event in read_events(folder) for warning in event.warnings] == []
    row = read_rows(folder)[-1]
    assert row["test_success_rate"] == row["test_info/won"]
    assert row["test_info/won"] + row["test_info/drawn"] + row["test_info/lost"] == 1
    assert not {"train_return", "train_success_rate"} & row.keys()


@slow
def test_the_weights_play_in_a_users_loop_as_onnx_in_a_video_and_with_evaluate(tmp_path):
    path = train_here(tmp_path, spec_of(opponent="turn_games:first_free")) / BEST
    policy, env = load_policy(path), make_env(TICTACTOE)
    session = onnxruntime.InferenceSession(export_onnx(path, tmp_path / "policy.onnx").path)
    env.reset(seed=0)
    while not env.last()[2]:
        observation = env.last()[0]
        flat = spaces.flatten(policy.observation_space, observation).astype(np.float32)
        inputs = {"observation": flat[None], "action_mask": observation["action_mask"][None] == 1}
        [action] = session.run(["action"], inputs)[0]
        assert action == policy.act(observation)
        assert observation["action_mask"][action]
        env.step(action)
    assert record_policy(path, tmp_path / "game.gif", imports=["turn_games"], width=32, max_frames=2).returns

    refused = cli("evaluate", path)
    assert refused.returncode != 0
    assert "--import turn_games" in refused.stderr
    [record] = cli_json("evaluate", path, "--episodes=10", "--opponent=random")
    assert record["opponent"] == "random"
    assert record["mean_return"] == pytest.approx(record["won"] - record["lost"])
    assert record["won"] == pytest.approx((record["won/player_1"] + record["won/player_2"]) / 2)


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        (
            {"env": "Scripted-v0", "env_kwargs": {"fault": "shape"}},
            "env: .*in reset: its observation has shape",
        ),
        ({"env": "Scripted-v0", "env_kwargs": {"fault": "stale"}}, r"add up to 14 .* last\(\) gives 15"),
        ({"env": "Scripted-v0", "env_kwargs": {"fault": "stuck"}}, "in move 4: .*_was_dead_step"),
        (
            {"env": "Scripted-v0", "env_kwargs": {"continuous": True}, "algorithm": "sac"},
            "algorithm: .*'ppo'",
        ),
        ({"opponent": "perfect"}, "evaluation.opponent: should be random, or module:function"),
        ({"opponent": "turn_games:missing"}, "evaluation.opponent: .*has no class or function missing"),
        (
            {"opponent": "turn_games:always_centre"},
            "evaluation.opponent: .*returned 4, which its mask forbids",
        ),
        ({"opponent": "turn_games:first_free", "env": "Scripted-v0"}, "evaluation.opponent: .*IndexError"),
        ({"opponent": "turn_games:first_free", "env": "CartPole-v1"}, "evaluation.opponent: is for"),
    ],
)
def test_a_refusal_names_the_cause(fields, says):
    with pytest.raises(InvalidInput, match=says):
        resolve(RunSpec.parse(spec_of(**fields)), inspect_here)


def test_a_population_needs_evaluations_to_select_on():
    base = spec_of(evaluation={"every": 0})
    spec = SweepSpec.parse({"method": "pbt", "base": base, "space": {"ent_coef": {"uniform": [0, 0.1]}}})
    with pytest.raises(InvalidInput, match=r"base\.evaluation\.every: cannot be 0"):
        plan(spec, "sweep", inspect_here, lambda config: None)


def test_a_rule_needs_trust_and_makes_a_task_of_its_own(tmp_path):
    with pytest.raises(InvalidInput, match=r"evaluation\.opponent: .*--import turn_games"):
        inspect_env(EnvSpec(TICTACTOE, opponent="turn_games:first_free"), UNTRUSTED)
    for opponent in (None, "random", "turn_games:first_free"):
        folder = train_here(tmp_path, spec_of(opponent=opponent))
    assert "turn_games" in json.loads((folder / "config.json").read_text())["code"]["modules"]
    with closing(LocalClient(DataFolder(tmp_path), ())) as client:
        boards = client.leaderboard(env=TICTACTOE)["boards"]
    assert [board["task"]["label"] for board in boards] == [TICTACTOE, f"{TICTACTOE} (against {opponent})"]
