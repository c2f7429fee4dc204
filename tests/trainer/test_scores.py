"""What a run's scores are sums of, and which episodes they come from."""

import functools
import itertools
from types import SimpleNamespace

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward, TransformReward
from pettingzoo.utils.wrappers import MultiEpisodeParallelEnv

import toy_envs
from harness import QUICK, new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from rlboard import InvalidInput, load_policy, make_env
from rlboard.rundir.checkpoints import checkpoint_path, read_index
from rlboard.rundir.commands import add_command
from rlboard.rundir.status import read_status
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.evaluation import play
from rlboard.trainer.run import best_weights
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.state import WorkerHooks
from rlboard.trainer.seeding import Stream, stream_seed
from stepping import new_batch, step_envs

ONE_OF_EACH = {"every": 10**6, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}
RETURNS = ("train_return", "eval_return", "test_return")


class Lottery(toy_envs.Toy):
    """The episode alone decides the return, whatever the policy does."""

    def reward(self, action):
        return self.x


class GlobalLottery(toy_envs.GlobalRandom):
    """It pays what it drew first, and action 0 ends the episode."""

    def reset(self, *, seed=None, options=None):
        shown = super().reset(seed=seed)
        self.prize = self.x
        return shown

    def step(self, action):
        prize, self.prize = self.prize, 0.0
        return self.observe(), prize, action == 0, False, {}


class Marathon(toy_envs.Toy):
    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        has_arrived = self.steps == 12_000
        return np.zeros(1, np.float32), 100.0 * has_arrived, has_arrived, False, {}


class Wage(toy_envs.Toy):
    def reward(self, action):
        return 43.0


class Pair(pettingzoo.ParallelEnv):
    """Each of two players earns 1 a step, for five steps."""

    metadata = {"name": "pair"}
    possible_agents = ["first", "second"]
    max_cycles = 5

    def observation_space(self, agent):
        return toy_envs.UNIT

    def action_space(self, agent):
        return toy_envs.Toy.action_space

    def shown(self):
        return {player: np.zeros(1, np.float32) for player in self.possible_agents}

    def reset(self, seed=None, options=None):
        self.agents, self.now = list(self.possible_agents), 0
        return self.shown(), {}

    def step(self, actions):
        self.now += 1
        ended = dict.fromkeys(self.agents, self.now >= 5)
        self.agents = [player for player in self.agents if not ended[player]]
        return self.shown(), dict.fromkeys(actions, 1.0), ended, dict.fromkeys(ended, False), {}


class Lingering(Pair):
    """Its players terminate, but stay in `agents`."""

    max_cycles = None

    def step(self, actions):
        result = super().step(actions)
        self.agents = list(self.possible_agents)
        return result


class LingeringInTurn(Lingering):
    """The first player terminates at step 3, and is not mentioned again."""

    def step(self, actions):
        results = super().step(actions)
        results[2]["first"] = self.now == 3
        if self.now > 3:
            for each in results:
                each.pop("first", None)
        return results


class Joining(Pair):
    """The second player joins at step 2, and is paid for that step too."""

    def reset(self, seed=None, options=None):
        shown = super().reset()
        self.agents = ["first"]
        return shown

    def step(self, actions):
        shown, rewards, *rest = super().step(actions)
        if self.now == 2:
            self.agents, rewards["second"] = list(self.possible_agents), 1.0
        return shown, rewards, *rest


def as_cleanrl_wraps(env):
    return TransformReward(NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def frozen(env):
    wrapped = NormalizeObservation(env)
    wrapped.update_running_mean = False
    return wrapped


WRAPPERS = {
    "Normalized": NormalizeReward,
    "CleanRL": as_cleanrl_wraps,
    "Clipped": functools.partial(ClipReward, min_reward=-1, max_reward=1),
    "Doubled": lambda env: NormalizeReward(TransformReward(env, lambda reward: 2 * reward)),
    "Observed": NormalizeObservation,
    "Frozen": frozen,
}
for name, wrap in WRAPPERS.items():
    gymnasium.register(f"{name}Wage-v0", lambda wrap=wrap: wrap(Wage()), max_episode_steps=10)
gymnasium.register("Lottery-v0", Lottery, max_episode_steps=10)
gymnasium.register("GlobalLottery-v0", GlobalLottery, max_episode_steps=10)
gymnasium.register("Marathon-v0", Marathon)
for kind in (Lingering, LingeringInTurn, Joining):
    pettingzoo.register("parallel", f"{kind.__name__}-v0", kind)
pettingzoo.register("parallel", "ThreeRounds-v0", lambda: MultiEpisodeParallelEnv(Pair(), 3))


def returns_of(folder):
    """In training, evaluation, the test and validation."""
    last = read_rows(folder)[-1]
    return [*(last[key] for key in RETURNS), read_index(folder).find("best").validation_return]


def validations_of(folder):
    return {each.step: each.validation_return for each in read_index(folder).checkpoints}


def replayed_validation(folder, step):
    policy = load_policy(checkpoint_path(folder, step))
    episodes = play(policy, make_env(policy.env), 2, stream_seed(0, Stream.VALIDATION))
    return pytest.approx(np.mean([episode.score for episode in episodes]))


def stop_at(folder, at_step, command=None, **options):
    """As a supervisor stops a run, once the command for it has been stored."""
    reached = []

    def report(step, row):
        if step >= at_step and not reached:
            reached.append(step)
            if command:
                add_command(folder, command)

    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: bool(reached), report=report, **options)


@pytest.mark.parametrize(
    "how", [{"command": "cancel"}, {"hooks": WorkerHooks(stop_cancels=True)}], ids=["command", "ctrl-c"]
)
def test_a_cancelled_run_chooses_its_best_on_validation(tmp_path, how):
    folder = new_folder(tmp_path, QUICK | {"env": "Fingerprint-v0", "seed": 3})
    stop_at(folder, 450, **how)
    scores = {step: replayed_validation(folder, step) for step in (200, 400)}
    assert validations_of(folder) == scores | {450: None}
    best = read_index(folder).find("best")
    assert best.validation_return == pytest.approx(max(each.expected for each in scores.values()))
    assert best.test_return is None


def test_a_run_that_is_cancelled_before_its_first_evaluation_validates_its_latest_weights(tmp_path):
    folder = new_folder(tmp_path, QUICK)
    stop_at(folder, 150, "cancel")
    assert validations_of(folder) == {150: replayed_validation(folder, 150)}


def test_a_paused_run_does_not_wait_for_validation(tmp_path):
    folder = new_folder(tmp_path, QUICK)
    stop_at(folder, 300, "pause")
    assert validations_of(folder) == {200: None, 300: None}


def test_a_cancelled_run_gives_up_a_slow_validation_and_keeps_its_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(best_weights, "_EARLY_VALIDATION_SECONDS", -1)
    folder, log = new_folder(tmp_path, QUICK), []
    stop_at(folder, 300, "cancel", hooks=WorkerHooks(log.append))
    assert validations_of(folder) == {200: None, 300: None}
    assert "validation was given up" in log[-1]


@pytest.mark.parametrize("error", [Diverged("the loss is nan"), RuntimeError("the wheel fell off")])
def test_a_run_that_fails_has_validated_best_weights(tmp_path, error):
    def report(step, row):
        if step >= 300:
            raise error

    folder = new_folder(tmp_path, QUICK)
    with pytest.raises(type(error), match=str(error)):
        train_in(folder, report=report)
    best = read_index(folder).find("best")
    assert (best.step, best.validation_return) == (200, replayed_validation(folder, 200))


def test_all_seeds_and_algorithms_play_the_same_validation_and_test_episodes(tmp_path):
    spec = QUICK | {"env": "Lottery-v0", "steps": 100, "params": {}}
    runs = [{"seed": 0}, {"seed": 1}, {"seed": 7, "algorithm": "a2c"}]
    _, evaluations, tests, validations = zip(
        *(returns_of(train_here(tmp_path, spec | each)) for each in runs), strict=True
    )
    assert [len(set(each)) for each in (evaluations, validations, tests)] == [3, 1, 1]
    assert validations != tests


def test_episodes_drawn_from_the_global_generators_do_not_depend_on_the_policy():
    def played(action):
        policy = SimpleNamespace(reset=lambda: None, act=lambda observation: action)
        return list(play(policy, make_env("GlobalLottery-v0"), 3, seed=5))

    short, long = played(0), played(1)
    assert [(each.length, other.length) for each, other in zip(short, long, strict=True)] == [(1, 10)] * 3
    assert [each.score for each in short] == [each.score for each in long]
    assert len({each.score for each in short}) == 3


def test_episodes_are_played_out_where_those_of_training_end(tmp_path):
    spec = {"env": "Marathon-v0", "algorithm": "a2c", "steps": 12_000, "log_every": 12_000}
    params = {"n_envs": 1, "n_steps": 500, "net_arch": []}
    folder = train_here(tmp_path, spec | {"params": params, "evaluation": ONE_OF_EACH})
    assert returns_of(folder) == [100] * 4
    assert read_status(folder).warnings == []


@pytest.mark.parametrize(
    ("time_limit", "expected"), [(None, (0, 10_000, True, {})), (20_000, (100, 12_000, False, {}))]
)
def test_only_an_episode_with_no_time_limit_is_cut(time_limit, expected):
    policy = SimpleNamespace(reset=lambda: None, act=lambda observation: 0)
    assert list(play(policy, make_env("Marathon-v0", {"max_episode_steps": time_limit}), 1, 0)) == [expected]


@pytest.mark.parametrize(
    ("name", "expected"), [("Normalized", 430), ("CleanRL", 430), ("Clipped", 430), ("Doubled", 860)]
)
def test_returns_are_from_before_rewards_are_normalised_or_clipped(tmp_path, name, expected):
    folder = train_here(tmp_path, QUICK | {"env": f"{name}Wage-v0", "steps": 100})
    assert returns_of(folder) == [expected] * 4


def test_the_learner_still_gets_the_wrappers_rewards():
    envs, twin = new_batch(lambda: make_env("NormalizedWage-v0")), make_env("NormalizedWage-v0")
    twin.reset(seed=0)
    for _ in range(5):
        assert step_envs(envs, np.array([0])).reward[0] == pytest.approx(twin.step(0)[1])


def test_a_wrappers_reward_statistics_are_resumed(tmp_path):
    spec = QUICK | {"env": "NormalizedWage-v0", "steps": 300}
    alone, folder = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    calls = itertools.count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) >= 125)
    train_in(folder)
    assert (rows_without_times(folder), weights_of(folder)) == (rows_without_times(alone), weights_of(alone))


def test_running_statistics_of_observations_are_refused_unless_they_are_frozen(tmp_path):
    with pytest.raises(InvalidInput, match=r"env: .*NormalizeObservation.*normalize_observations"):
        new_folder(tmp_path, QUICK | {"env": "ObservedWage-v0"})
    assert new_folder(tmp_path, QUICK | {"env": "FrozenWage-v0"}).is_dir()


@pytest.mark.parametrize(
    ("env", "expected", "length"),
    [("Lingering-v0", 10, 5), ("LingeringInTurn-v0", 8, 5), ("ThreeRounds-v0", 30, 15), ("Joining-v0", 9, 5)],
)
def test_a_game_counts_each_reward_until_its_players_have_finished(tmp_path, env, expected, length):
    folder = train_here(tmp_path, QUICK | {"env": env, "steps": 100})
    assert returns_of(folder) == [expected] * 4
    assert read_rows(folder)[-1]["episode_length"] == length
