import subprocess
import sys

import pytest

import toy_envs  # noqa: F401
from pixel_envs import skip_without_libraries
from rlboard import InvalidInput
from rlboard.env_factory.inspection import inspect_env
from rlboard.spec.algorithms import ALGORITHMS, AlgorithmEntry, _check_plugin
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.spec.presets import Preset
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec

FITTING = {
    "procgen/*Easy-v0": "procgen/StarpilotEasy-v0",
    "procgen/*Hard-v0": "procgen/StarpilotHard-v0",
    "procgen/*": "procgen/StarpilotExtreme-v0",
    "ALE/*": "ALE/Pong-v5",
    "MiniGrid-*": "MiniGrid-FourRooms-v0",
    "BabyAI-*": "BabyAI-GoToObj-v0",
    "MinAtar/*": "MinAtar/Asterix-v1",
    "dmc/*": "dmc/cartpole-balance-v0",
    "dmc/*-pixels-v0": "dmc/cartpole-balance-pixels-v0",
}


def resolved(**fields):
    spec = RunSpec.parse({"env": "CartPole-v1", "algorithm": "ppo"} | fields)
    return resolve(spec, lambda env, seconds: inspect_env(env, UNTRUSTED))


def test_params_override_the_preset_which_overrides_the_defaults():
    [run] = resolved(params={"gamma": 0.5})
    assert (run.params["gamma"], run.params["n_envs"], run.params["vf_coef"]) == (0.5, 8, 0.5)
    assert (run.steps, run.seed, run.evaluation.every) == (100_000, 0, 5000)
    assert resolved(preset=False)[0].params["n_envs"] == 1


def test_each_seed_is_a_run():
    assert [run.seed for run in resolved(seeds=[4, 0, 2])] == [4, 0, 2]
    assert [run.seed for run in resolved(seed=7)] == [7]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_preset_is_valid(algorithm):
    entry = ALGORITHMS[algorithm]
    for model in entry.models:
        for env, preset in entry.presets_for(model).items():
            skip_without_libraries(env)
            kwargs = {"continuous": True} if env == "LunarLander-v3" and entry.needs_bounds else {}
            [run] = resolved(env=FITTING.get(env, env), env_kwargs=kwargs, algorithm=algorithm, model=model)
            assert run.params.items() >= preset.params.items()
            assert run.evaluation.model_dump().items() >= preset.evaluation.items()
            assert run.steps == preset.steps


def test_the_users_values_win_over_a_presets_evaluation_and_utd():
    task = {"env": "rlboard/GoNogo-v0", "algorithm": "dqn", "model": "gru"}
    [run] = resolved(**task, evaluation={"episodes": 10}, params={"gradient_steps": 2})
    assert (run.evaluation.episodes, run.evaluation.test_episodes) == (10, 1000)
    assert (run.params["utd"], resolved(**task)[0].params["utd"]) == (None, 0.1)


def test_a_bias_for_the_first_action_needs_discrete_actions():
    with pytest.raises(InvalidInput, match="first_action_bias: needs discrete"):
        resolved(env="Pendulum-v1", model="gru", params={"first_action_bias": 1})


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"presets": None}, "rlboard.Preset"),
        ({"presets": {"CartPole-v1": {"gamma": 0.5}}}, "rlboard.Preset"),
        ({"presets": {"CartPole-v1": Preset(10, {"gamma": 2})}}, "presets.CartPole-v1.params.gamma"),
        ({"presets": {"CartPole-v1": Preset(0, {})}}, "steps"),
        ({"action_spaces": "box"}, "action_spaces"),
    ],
)
def test_a_malformed_plugin_is_refused_when_it_loads(fields, says):
    with pytest.raises((TypeError, ValueError, InvalidInput), match=says):
        _check_plugin(AlgorithmEntry("title", "module:Class", **fields))


def test_importing_rlboard_keeps_the_users_audio_driver():
    code = "import gymnasium, os, rlboard; print(os.environ['SDL_AUDIODRIVER'])"
    assert subprocess.check_output([sys.executable, "-c", code], env={"SDL_AUDIODRIVER": "mine"}) == b"mine\n"


def test_an_mlp_can_be_sized_as_a_memory_is():
    assert (
        resolved(params={"hidden_dim": 8, "num_layers": 3})[0].params
        == resolved(params={"net_arch": [8] * 3})[0].params
    )


@pytest.mark.parametrize(
    ("env", "missing", "says"),
    [
        ("LunarLander-v3", "Box2D", "-m pip install 'gymnasium[box2d]'"),
        ("Hopper-v5", "mujoco", "-m pip install 'gymnasium[mujoco]'"),
        ("mpe/simple_spread-v4", "mpe2", "-m pip install 'mpe2>="),
        ("neurogym/GoNogo-v0", "neurogym", "pip install --no-deps neurogym"),
        (
            "procgen/StarpilotEasy-v0",
            "envpool",
            "apt install libqt5gui5, and run ",
        ),
        ("dmc/cartpole-balance-v0", "dm_control", "'dm_control>="),
        ("ALE/Pong-v5", "ale_py", "-m pip install 'ale-py>="),
    ],
)
@pytest.mark.slow
def test_a_missing_extra_is_named_with_its_command(env, missing, says):
    code = f"import sys, rlboard; sys.modules[{missing!r}] = None; rlboard.make_env({env!r})"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[
        -1
    ]
    assert error.startswith("rlboard.errors.InvalidInput")
    assert says in error


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"env": "CartPol-v1"}, "env", "the nearest is 'CartPole-v1'"),
        ({"env": "cartpole"}, "env", "the nearest is 'CartPole-v1'"),
        ({"env": "Pendulum-v0"}, "env", "the nearest is 'Pendulum-v1'"),
        ({"env": "this:Env-v0"}, "env", "--import"),
        ({"algorithm": "PPO2"}, "algorithm", "the nearest is 'ppo'"),
        ({"model": "mpl"}, "model", "the nearest is 'mlp'"),
        ({"algorithm": "sac", "model": "lstm"}, "model", "lstm goes with 'dqn' or 'ppo' or 'a2c'"),
        ({"params": {"hidden_dim": 8, "net_arch": [8]}}, "params.net_arch", "either"),
        ({"params": {"hidden_dim": 0}}, "params.hidden_dim", "greater than or equal to 1"),
        ({"model": "gru", "params": {"eta_init": 1}}, "params.eta_init", "unknown name"),
        ({"model": "mpn", "params": {"lambda_init": 1}}, "params.lambda_init", "less than 0.99"),
        ({"algorithm": "dqn", "model": "rnn", "params": {"buffer_size": 100}}, "params", "sequence_length"),
        ({"algorithm": "a2c", "params": {"n_steps": 0}}, "params.n_steps", "greater than or equal to 1"),
        ({"algorithm": "sac", "params": {"ent_coef": "automatic"}}, "params.ent_coef", "'auto' or a number"),
        ({"algorithm": "sac", "params": {"ent_coef": -1}}, "params.ent_coef", "from 0 to 100"),
        ({"step": 5}, "step", "the nearest is 'steps'"),
        ({"evaluation": {"evry": 5}}, "evaluation.evry", "the nearest is 'every'"),
        ({"params": {"learning_rat": 1}}, "params.learning_rat", "the nearest is 'learning_rate'"),
        ({"params": {"lr": 1}}, "params.lr", "the nearest is 'learning_rate'"),
        ({"params": {"gamma": 1.5}}, "params.gamma", "less than or equal to 1, got 1.5"),
        ({"params": {"gamma": float("nan")}}, "params.gamma", "finite"),
        ({"params": {"gamma": True}}, "params.gamma", "should be a number"),
        ({"params": {"net_arch": [64, 0]}}, "params.net_arch.1", "greater than or equal to 1"),
        ({"algorithm": "dqn", "params": {"buffer_size": 8}}, "params", "exceeds buffer_size"),
        ({"steps": 0}, "steps", "greater than or equal to 1"),
        ({"steps": 1.5}, "steps", "should be a whole number, got 1.5"),
        ({"seeds": []}, "seeds", "at least 1"),
        ({"seeds": [1, 1]}, "seeds", "repeat"),
        ({"seed": 1, "seeds": [2]}, "seed", "not both"),
        ({"device": "gpu"}, "device", "cuda"),
        ({"device": "cuda:01"}, "device", "cuda"),
        ({"env_kwargs": {"max_episode_steps": True}}, "env_kwargs.max_episode_steps", "whole number"),
        ({"env": "Pendulum-v1", "algorithm": "dqn"}, "algorithm", "action space of Pendulum-v1; use 'ppo'"),
        ({"env": "Lettered-v0"}, "algorithm", "no algorithm"),
        ({"env_kwargs": {"gravity": 1}}, "env_kwargs", "unexpected keyword argument 'gravity'"),
        ({"env_kwargs": {"xml_file": "robot"}}, "env_kwargs.xml_file", "file or code"),
        ({"env_kwargs": {"a": [{"b": "/tmp/x"}]}}, "env_kwargs.a.0.b", "file or code"),
        ({"env_kwargs": {"a": "robot.xml"}}, "env_kwargs.a", "file or code"),
        ({"env_kwargs": {"a": "this:fly"}}, "env_kwargs.a", "file or code"),
        ({"env_kwargs": {"render_mode": "human"}}, "env_kwargs.render_mode", "no screen"),
    ],
)
def test_a_bad_spec_names_the_field_and_the_cause(fields, field, says):
    with pytest.raises(InvalidInput) as caught:
        resolved(**fields)
    [(named, cause)] = caught.value.problems
    assert named == field
    assert says in cause
    assert "this" not in sys.modules


def test_ordinary_env_kwargs_pass():
    kwargs = {"desc": ["SF", "FG"], "map_name": "4x4", "is_slippery": False, "max_episode_steps": 5}
    assert resolved(env="FrozenLake-v1", env_kwargs=kwargs)[0].env_kwargs == kwargs


def test_the_shared_package_imports_nothing_heavy():
    code = "import sys, rlboard, rlboard.cli.main, rlboard.spec.resolve; rlboard.Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "httpx" in loaded
    assert not {"torch", "numpy", "gymnasium", "duckdb", "fastapi", "sqlalchemy"} & set(loaded)
