import pytest

from pixel_envs import skip_without_libraries
from rlboard import InvalidInput
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec

LAMP = {"env": "Lamp-v0", "model": "impala"}


def resolved(**fields):
    skip_without_libraries(fields.get("env", ""))
    return resolve(RunSpec.parse({"env": "rlboard/Harvest-v0", "algorithm": "ppo"} | fields), inspect_here)[0]


def test_only_the_known_pixel_tasks_default_to_impala():
    assert resolved().model == "impala"
    assert resolved(model="mlp").model == resolved(env="Lamp-v0").model == "mlp"
    assert resolved(env="ALE/Pong-v5", env_kwargs={"obs_type": "ram"}).model == "mlp"


@pytest.mark.parametrize("model", ["mlp", "gru"])
def test_other_models_gain_no_parameter_which_would_change_their_groups(model):
    added = {"channels", "augmentation", "augmentation_coef", "mixed_precision"}
    assert resolved().params.keys() - resolved(model=model).params.keys() == added


@pytest.mark.slow
def test_procgen_trains_on_200_levels_and_is_tested_on_all():
    run = resolved(env="procgen/StarpilotEasy-v0")
    assert (run.steps, run.env_kwargs, run.evaluation.test_env_kwargs) == (25_000_000, {}, {"num_levels": 0})


def test_a_preset_for_states_is_not_used_on_pixels():
    assert ALGORITHMS["sac"].preset_for("mlp", "dmc/walker-walk-v0")
    assert ALGORITHMS["sac"].preset_for("mlp", "dmc/walker-walk-pixels-v0") is None


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"env": "CartPole-v1", "model": "impala"}, "model", "has observations of shape (4,); use mlp"),
        ({"env": "FrozenLake-v1", "model": "impala"}, "model", "has discrete observations"),
        (LAMP | {"env_kwargs": {"dtype": "float32"}}, "model", "has float32 observations"),
        ({"algorithm": "sac"}, "model", "impala goes with 'dqn' or 'ppo' or 'a2c'"),
        ({"backend": "numba"}, "backend", "use auto or torch"),
        ({"params": {"augmentation": "blur"}}, "params.augmentation", "'color-jitter'"),
        ({"params": {"augmentation_coef": -1}}, "params.augmentation_coef", "greater than or equal to 0"),
        ({"algorithm": "dqn", "params": {"augmentation": "crop"}}, "params.augmentation", "is for ppo"),
        ({"model": "mlp", "params": {"augmentation": "crop"}}, "params.augmentation", "not ppo with mlp"),
        ({"params": {"channels": []}}, "params.channels", "at least 1"),
        ({"params": {"normalize_observations": True}}, "params.normalize_observations", "as bytes"),
        ({"schedule": [{"step": 9, "params": {"channels": [4]}}]}, "schedule.0.params.channels", "cannot"),
        ({"env_kwargs": {"num_levels": -1}}, "env_kwargs.num_levels", "whole number from 0"),
        ({"env_kwargs": {"start_level": True}}, "env_kwargs.start_level", "whole number from 0"),
        (
            LAMP | {"evaluation": {"test_env_kwargs": {"shape": [3, 6, 6]}}},
            "evaluation.test_env_kwargs",
            "size",
        ),
        ({"env": "StarpilotEasy-v0"}, "env", "the nearest is 'procgen/StarpilotEasy-v0'"),
        ({"env": "procgen/MazeEasy-v0", "env_kwargs": {"base": 1}}, "env_kwargs.base", "not among Procgen's"),
        ({"env": "ALE/Pong-v5", "env_kwargs": {"mode": 99}}, "env_kwargs.mode", "should be one of"),
        ({"env": "ALE/Pong-v5", "env_kwargs": {"size": 10**6}}, "env_kwargs.size", "from 8 to 512"),
        ({"env": "ALE/Pong-v5", "env_kwargs": {"game": "breakout"}}, "env_kwargs", "'game'"),
        ({"env": "dmc/pendulum-swingup-v0", "env_kwargs": {"camera": 9}}, "env_kwargs.camera", "from 0 to"),
    ],
)
def test_a_bad_spec_names_the_field_and_the_cause(fields, field, says):
    with pytest.raises(InvalidInput) as caught:
        resolved(**fields)
    [(named, cause)] = caught.value.problems
    assert named == field
    assert says in cause


@pytest.mark.parametrize(
    ("algorithm", "params", "says"),
    [
        # 84 x 84 x 4 bytes a frame: once in a rollout, and twice in a replay buffer.
        ("ppo", {"n_envs": 100, "n_steps": 2800}, None),
        ("ppo", {"n_envs": 100, "n_steps": 2900}, "params.n_steps: needs a buffer of 8,197 MB"),
        ("dqn", {"buffer_size": 140_000}, None),
        ("dqn", {"buffer_size": 150_000}, "params.buffer_size: needs a buffer of 8,470 MB"),
        ("dqn", {"batch_size": 10_000}, "params.batch_size: needs a buffer"),
        ("ppo", {"channels": [1024, 1024], "net_arch": []}, "params.channels: gives a network of"),
        ("ppo", {"channels": [256]}, "params.net_arch: gives a network of"),
    ],
)
def test_limits_count_frames_as_bytes_and_convolutions_as_weights(algorithm, params, says):
    kwargs = {"shape": [4, 84, 84]}
    run = resolved(**LAMP, algorithm=algorithm, params=params, env_kwargs=kwargs, steps=10**7)
    if says is None:
        Limits().check_size(run, inspect_here(EnvSpec(run.env, kwargs)))
    else:
        with pytest.raises(InvalidInput, match=says):
            Limits().check_size(run, inspect_here(EnvSpec(run.env, kwargs)))
