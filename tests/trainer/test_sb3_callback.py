"""`Sb3Callback`, with Stable-Baselines3 itself."""

import gc
import weakref

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import PendulumEnv
from safetensors.torch import load_file
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

import rlboard
from foreign import points
from harness import cli
from rlboard.spec.sb3 import SB3_SETTINGS


class Counting(gymnasium.Env):
    """Pays `reward` at each of its `length` steps."""

    observation_space = gymnasium.spaces.Box(0, 100, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=4, reward=1.0):
        self.length, self.reward = length, reward

    def reset(self, seed=None, options=None):
        self.clock = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.clock += 1
        return np.full(1, self.clock, np.float32), self.pay(), self.clock == self.length, False, {}

    def pay(self):
        return self.reward


def ppo(env="Pendulum-v1", **kwargs):
    return PPO("MlpPolicy", env, **{"n_steps": 8, "batch_size": 8, "n_epochs": 1} | kwargs)


def evaluator(env, every, episodes=1):
    return EvalCallback(env, n_eval_episodes=episodes, eval_freq=every, verbose=0)


@pytest.fixture
def trained(index, tmp_path):
    """The run that a model's `learn` makes, or goes on with."""

    def train(model, steps=8, others=(), **options):
        callback = rlboard.Sb3Callback(data=tmp_path)
        model.learn(steps, [callback, *others], **options)
        index.scan()
        return index.run(callback.run.id)

    return train


def test_the_stable_baselines3_callback(index, tmp_path):
    for seed in (1, 2):
        callback = rlboard.Sb3Callback(data=tmp_path, tags=["sb3"])
        evaluate = EvalCallback(
            Monitor(gymnasium.make("CartPole-v1")), n_eval_episodes=1, eval_freq=200, verbose=0
        )
        model = DQN("MlpPolicy", "CartPole-v1", buffer_size=1000, seed=seed).learn(500, [callback, evaluate])
    index.scan()
    run = index.run(callback.run.id)
    assert (run.state, run.env, run.algorithm, run.seed, run.step) == (
        "finished",
        "CartPole-v1",
        "dqn",
        2,
        500,
    )
    series = points(index, run.id)
    assert [step for step, _ in series["eval_return"]] == [200, 400]
    assert run.best.eval_return == evaluate.best_mean_reward == run.scores["max"]
    assert len(series["train_return"]) > 2
    assert (len(index.snapshot().groups), run.warnings) == (1, [])
    model.policy.load_state_dict(load_file(run.path + "/checkpoints/latest.safetensors"))


def test_the_callback_records_what_makes_its_environment_another_task(index, tmp_path):
    for kwargs in ({"render_mode": "rgb_array"}, {"max_episode_steps": 20, "sutton_barto_reward": True}):
        env = gymnasium.make("CartPole-v1", **kwargs)
        DQN("MlpPolicy", env, buffer_size=10).learn(4, rlboard.Sb3Callback(data=tmp_path))
    index.scan()
    recorded = sorted((run.env_kwargs for run in index.runs()), key=len)
    assert recorded == [{}, {"max_episode_steps": 20, "sutton_barto_reward": True}]


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, SAC, TD3, DDPG])
def test_defaults_add_no_parameter_that_would_change_a_groups_id(trained, algorithm):
    kwargs = {} if algorithm in (PPO, A2C) else {"buffer_size": 10}
    run = trained(algorithm("MlpPolicy", "CartPole-v1" if algorithm is DQN else "Pendulum-v1", **kwargs), 0)
    assert run.params.keys() <= {*SB3_SETTINGS, "policy_delay", "train_freq", "clip_range"}
    assert run.params.get("clip_range") == ([0.2, 0.2] if algorithm is PPO else None)


@pytest.mark.slow
def test_models_that_differ_are_separate_configurations_and_their_seeds_group(trained):
    def td3(sigma):
        noise = NormalActionNoise(np.zeros(1), np.full(1, sigma))
        return TD3(
            "MlpPolicy", "Pendulum-v1", buffer_size=10, action_noise=noise, policy_kwargs={"net_arch": []}
        )

    makers = [
        lambda: ppo(),
        lambda: ppo(policy_kwargs={"activation_fn": torch.nn.ReLU}),
        lambda: ppo(policy_kwargs={"activation_fn": lambda: torch.nn.LeakyReLU(0.1)}),
        lambda: ppo(policy_kwargs={"activation_fn": lambda: torch.nn.LeakyReLU(0.2)}),
        lambda: ppo(learning_rate=lambda progress: 0.01 * progress),
        lambda: ppo(learning_rate=lambda progress: 0.01 * progress**2),
        lambda: ppo(learning_rate=lambda progress: 0.01 * progress**3),
        lambda: ppo(clip_range=0.1),
        lambda: ppo(clip_range_vf=0.1),
        lambda: ppo(target_kl=0.01),
        lambda: ppo(normalize_advantage=False),
        lambda: ppo(make_vec_env("Pendulum-v1", env_kwargs={"g": 2.0})),
        lambda: ppo(VecNormalize(make_vec_env("Pendulum-v1"))),
        lambda: ppo(VecNormalize(make_vec_env("Pendulum-v1"), norm_reward=False)),
        lambda: ppo(PendulumEnv()),
        lambda: ppo(PendulumEnv(g=2.0)),
        lambda: td3(0.1),
        lambda: td3(0.2),
    ]
    runs = [trained(make(), 1) for make in makers]
    assert len({run.group for run in runs}) == len(makers)
    assert [trained(make(), 1).group for make in makers] == [run.group for run in runs]
    assert runs[4].params["learning_rate"] == [0.01, 0]
    assert runs[13].params["normalize_kwargs"] == {"norm_reward": False}
    assert (runs[15].env, runs[15].env_kwargs) == ("PendulumEnv", {"g": 2})


def test_a_schedule_that_counts_its_calls_is_not_run_through(trained):
    calls = []

    def schedule(progress):
        calls.append(progress)
        return 0.1 / len(calls)

    trained(ppo(learning_rate=schedule))
    assert len(calls) < 10


def test_each_eval_callback_has_its_own_metrics_and_the_first_scores_the_weights(trained, index):
    first, second, third = (
        evaluator(Monitor(Counting(reward=reward)), every) for reward, every in [(1, 8), (100, 4), (-1, 16)]
    )
    run = trained(ppo(Counting()), 16, [CallbackList([first, second]), third])
    series = points(index, run.id)
    assert series["eval_return"] == [(8, 4), (16, 4)]
    assert series["eval_2/mean_reward"] == [(4, 400), (8, 400), (12, 400), (16, 400)]
    assert series["eval_3/mean_reward"] == [(16, -4)]
    assert run.best.eval_return == 4


@pytest.mark.parametrize("n_envs", [1, 2])
def test_evaluating_on_the_training_environments_adds_no_steps_and_no_episodes(trained, index, n_envs):
    class PaysMoreInEvaluation(Counting):
        def pay(self):
            return 100 if evaluating else 1

    class Marking(EvalCallback):
        def _on_step(self):
            nonlocal evaluating
            evaluating = True
            super()._on_step()
            evaluating = False
            return True

    evaluating, lengths = False, iter([3, 5])
    envs = make_vec_env(lambda: PaysMoreInEvaluation(next(lengths)), n_envs)
    run = trained(ppo(envs), 64, [Marking(envs, n_eval_episodes=4, eval_freq=8, verbose=0)])
    series = points(index, run.id)
    assert run.step == 64
    assert {value for _, value in series["eval_return"]} == {300 if n_envs == 1 else 400}
    assert len(series["train_return"]) == 8 // n_envs
    assert all(3 <= value <= 5 for _, value in series["train_return"])


@pytest.mark.parametrize("is_one_callback", [True, False])
@pytest.mark.parametrize("has_own_logger", [True, False])
def test_learning_on_is_one_run_with_the_configuration_of_all_its_steps(
    index, tmp_path, trained, is_one_callback, has_own_logger
):
    model, callback = ppo(Counting(), seed=0), rlboard.Sb3Callback(data=tmp_path)
    if has_own_logger:
        model.set_logger(configure(str(tmp_path / "sb3"), []))
    for _ in range(4):
        callback = callback if is_one_callback else rlboard.Sb3Callback(data=tmp_path)
        model.learn(15, [callback, evaluator(Monitor(Counting()), 16)], reset_num_timesteps=False)
        index.scan()
        assert [run.state for run in index.runs()] == ["finished"]
    [run] = index.runs()
    assert (run.step, run.steps, run.warnings) == (64, 60, [])
    assert [step for step, _ in points(index, run.id)["train_return"]] == list(range(8, 65, 8))
    assert [step for step, _ in points(index, run.id)["eval_return"]] == [16, 32, 48, 64]
    assert trained(ppo(Counting(), seed=1), 60).group == run.group


def test_a_reset_or_a_change_of_settings_begins_another_run(trained):
    model = ppo(Counting())
    first, again = trained(model), trained(model)
    assert (first.id != again.id, first.group) == (True, again.group)
    model.ent_coef = 0.5
    changed = trained(model, reset_num_timesteps=False)
    assert (changed.id != again.id, changed.params["start_step"], changed.params["ent_coef"]) == (
        True,
        8,
        0.5,
    )
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_learning_on_after_an_interruption_finishes_the_same_run(trained, index):
    class Interrupting(BaseCallback):
        def _on_step(self):
            if self.num_timesteps == 12:
                raise KeyboardInterrupt
            return True

    model = ppo(Counting())
    with pytest.raises(KeyboardInterrupt):
        trained(model, 100, [Interrupting()])
    run = trained(model, 16, reset_num_timesteps=False)
    assert (len(index.runs()), run.state, run.error, run.step, run.steps) == (1, "finished", None, 28, 28)


def test_what_has_no_curve_is_named_in_a_warning(trained, index):
    class Recording(BaseCallback):
        def _on_step(self):
            for key, value in {"step": 3, "gap": torch.tensor(0.5), "histogram": np.zeros(3)}.items():
                self.logger.record(key, value)
            return True

    run = trained(ppo(Counting()), 8, [Recording()])
    assert (points(index, run.id)["logged/step"], points(index, run.id)["gap"]) == ([(8, 3)], [(8, 0.5)])
    assert run.warnings == ["histogram was logged as a ndarray, not a number, and is left out"]


def with_named_observations():
    env = gymnasium.make("Pendulum-v1")
    space = gymnasium.spaces.Dict({"raw": env.observation_space, "scaled": env.observation_space})
    return gymnasium.wrappers.TransformObservation(env, lambda each: {"raw": each, "scaled": each}, space)


@pytest.mark.parametrize(
    ("env", "policy", "keys"),
    [("Pendulum-v1", "MlpPolicy", None), (with_named_observations, "MultiInputPolicy", ["scaled"])],
)
def test_weights_come_with_their_normalisation_and_say_how_to_load(empty_server, tmp_path, env, policy, keys):
    def build(**kwargs):
        return A2C(policy, VecNormalize(make_vec_env(env), norm_obs_keys=keys, **kwargs))

    def act(model, observation):
        return model.predict(model.get_vec_normalize_env().normalize_obs(observation), deterministic=True)[0]

    callback = rlboard.Sb3Callback(data=empty_server.data)
    model = build(clip_obs=0.5).learn(200, callback)
    empty_server.client.run(callback.run.id)
    says, path = (
        "in a VecNormalize, and call rlboard.load_sb3_weights(model, path)",
        tmp_path / "best.safetensors",
    )
    assert says in empty_server.api.get("/best", params={"env": "Pendulum-v1"}).headers["X-How-To-Load"]
    assert says in cli("download", "--env=Pendulum-v1", "-o", path, "--data", empty_server.data).stderr
    assert says in cli("evaluate", path).stderr
    assert "load_sb3_weights" in empty_server.api.get(f"{empty_server.url}/runs/{callback.run.id}").text

    loaded, observation = build(), make_vec_env(env).reset()
    loaded.policy.load_state_dict(load_file(path))
    assert act(loaded, observation) != act(model, observation)
    rlboard.load_sb3_weights(loaded, path)
    assert act(loaded, observation) == act(model, observation)
    assert loaded.get_vec_normalize_env().ret_rms.var == model.get_vec_normalize_env().ret_rms.var
    with pytest.raises(rlboard.InvalidInput, match="build the model on VecNormalize"):
        rlboard.load_sb3_weights(A2C(policy, make_vec_env(env)), path)


def test_weights_are_refused_by_a_model_that_is_built_otherwise(trained):
    path = trained(ppo()).path + "/checkpoints/best.safetensors"
    rlboard.load_sb3_weights(ppo(), path)
    with pytest.raises(rlboard.InvalidInput, match="saved with no statistics"):
        rlboard.load_sb3_weights(ppo(VecNormalize(make_vec_env("Pendulum-v1"))), path)
    with pytest.raises(rlboard.InvalidInput, match="is not built as"):
        rlboard.load_sb3_weights(ppo(policy_kwargs={"net_arch": [3]}), path)
