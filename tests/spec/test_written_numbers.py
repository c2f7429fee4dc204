"""A whole number means the same in a file, a form and an option."""

import pytest

from harness import cli, cli_json
from rlboard.cli.options import parse_setting
from rlboard.env_factory.inspection import inspect_here
from rlboard.errors import InvalidInput
from rlboard.spec.files import read_spec
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec

FILES = {
    "spec.yaml": "env: Pendulum-v1\nalgorithm: ppo\nsteps: %s\nparams: {vf_coef: 1.000, n_steps: %s}\n"
    "env_kwargs: {g: 10.000}",
    "spec.json": '{"env": "Pendulum-v1", "algorithm": "ppo", "steps": %s, '
    '"params": {"vf_coef": 1.000, "n_steps": %s}, "env_kwargs": {"g": 10.000}}',
    "spec.toml": 'env = "Pendulum-v1"\nalgorithm = "ppo"\nsteps = %s\n'
    "params = {vf_coef = 1.000, n_steps = %s}\nenv_kwargs = {g = 10.000}",
}


@pytest.mark.parametrize("name", FILES)
def test_a_point_before_three_zeros_is_refused_only_for_a_whole_number(tmp_path, name):
    def read(steps, n_steps):
        (tmp_path / name).write_text(FILES[name] % (steps, n_steps))
        return resolve(RunSpec.parse(read_spec(tmp_path / name)), inspect_here)

    with pytest.raises(InvalidInput, match=r"^steps: .*no point, such as 100000"):
        read("100.000", "64")
    with pytest.raises(InvalidInput, match=r"^params.n_steps: .*no point, such as 2000"):
        read("5000", "2.000")
    [run] = read("5000.0", "64")
    assert (run.steps, run.params["vf_coef"], run.env_kwargs) == (5000, 1.0, {"g": 10.0})


def test_a_setting_is_read_as_a_file_is():
    assert parse_setting("steps=100.000") == ("steps", "100.000")
    assert parse_setting("env_kwargs.g=10.000") == ("env_kwargs.g", 10.0)
    assert parse_setting('evaluation={"test_env_kwargs": {"g": [1.000]}}')[1] == {
        "test_env_kwargs": {"g": [1]}
    }


def test_a_grid_over_such_numbers_has_numbers(viewer, tmp_path):
    base = "method: grid\nbase: {env: Pendulum-v1, algorithm: sac}\n"
    (tmp_path / "grid.yaml").write_text(base + "space: {ent_coef: [0.500, 1.000], env_kwargs.g: [10.000]}")
    sweep = viewer.api.post("/sweeps", json=read_spec(tmp_path / "grid.yaml")).json()
    assert [each["params"] for each in sweep["members"]] == [
        {"ent_coef": 0.5, "env_kwargs.g": 10.0},
        {"ent_coef": 1.0, "env_kwargs.g": 10.0},
    ]


@pytest.mark.slow
def test_steps_on_the_command_line_may_have_an_exponent(tmp_path):
    train = ("train", "--env=CartPole-v1", "--algorithm=a2c", "--set=backend=torch", "--data", tmp_path)
    quick = ("--set=preset=false", "--set=evaluation.every=0", "--set=evaluation.test_episodes=0")
    [run] = cli_json(*train, *quick, "--steps=1e1")
    assert run["steps"] == 10
    extend = ("extend", run["id"], "--data", tmp_path)
    for command in (train, extend):
        refused = cli(*command, "--steps=100.000")
        assert refused.returncode == 2
        assert "100000" in refused.stderr
    assert cli_json(*extend, "--steps=1e4")[0]["steps"] == 10_010
