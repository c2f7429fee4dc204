"""Environments that are named as module:Class, their data files and wrappers, and who may name them."""

import itertools
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import rlboard
from harness import ROOT, Server, cli, cli_json, new_folder, read_rows, train_here, train_in, weights_of
from rlboard.credentials import hide_in_source
from rlboard.env_factory.inspection import inspect_env, inspect_here
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.commands import read_events
from rlboard.rundir.config import read_run_config
from rlboard.rundir.grants import check_allowed, grant
from rlboard.rundir.layout import DataFolder
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import TrustPolicy
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.wrappers import as_plain
from rlboard.trainer.checkpoints.weights import read_weights
from rlboard.trainer.run.loop import Stopped

STACK = {"name": "FrameStackObservation", "kwargs": {"stack_size": 3}}
SPEC = {
    "env": "stall:Stall",
    "env_kwargs": {"prices": "data/summer.csv"},
    "algorithm": "a2c",
    "steps": 60,
    "params": {"n_envs": 1, "net_arch": [4]},
    "evaluation": {"every": 30, "episodes": 1, "validation_episodes": 1, "test_episodes": 1},
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder. The summer's prices add up to 10, and the winter's to 26."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/summer.csv").write_text("1 2 3 4")
    (tmp_path / "data/winter.csv").write_text("5 6 7 8")
    (tmp_path / "secret").write_text("9 9 9 9")
    (tmp_path / "data/link.csv").symlink_to(tmp_path / "secret")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def env_spec(env="stall:Stall", wrappers=(), **kwargs):
    return EnvSpec(
        env, ({"prices": "data/summer.csv"} if env == "stall:Stall" else {}) | kwargs, as_plain(wrappers)
    )


def code_of(**fields):
    return resolve(RunSpec.parse(SPEC | fields), inspect_here)[0].code


@pytest.mark.parametrize(
    ("given", "field", "says"),
    [
        ({"env": "this:Env"}, "env", "--import this"),
        ({"env": "stall:system", "command": "true"}, "env", "not one of the public classes and functions"),
        ({"env": "stall:Path.home"}, "env", "unknown environment"),
        ({"env": "stall:Stal"}, "env", "no class or function Stal; it has Stall"),
        ({"env": "stall:Curious"}, "env_kwargs.env", "is required"),
        ({"env": "stall.py:Stall"}, "env", "should be module:Class"),
        *(
            ({"prices": path}, "env_kwargs.prices", "--allow-path")
            for path in ("secret", "data/../secret", "data/link.csv", "/no/such", "data2/a.csv", "~/a.csv")
        ),
        ({"prices": "data/runs/token"}, "env_kwargs.prices", "--allow-path"),
        ({"prices": "data/spring.csv"}, "env_kwargs.prices", "no such file"),
        ({"price": 1}, "env_kwargs.price", "the nearest is 'prices'"),
        ({"wrappers": ["RecordVideo"]}, "wrappers.0.name", "touch no file"),
        ({"wrappers": ["this:Wrapper"]}, "wrappers.0.name", "--import this"),
        ({"wrappers": ["stall:Stall"]}, "wrappers.0.name", "should be a gymnasium.Wrapper"),
        (
            {"wrappers": [{"name": "stall:Curious", "kwargs": {"bonus": "/a"}}]},
            "wrappers.0.kwargs.bonus",
            "file",
        ),
        (
            {"wrappers": [STACK | {"kwargs": {"stack_size": 10**9}}]},
            "wrappers.0.kwargs.stack_size",
            "at most",
        ),
        ({"wrappers": [STACK["name"]]}, "wrappers.0.kwargs.stack_size", "is required"),
        ({"wrappers": ["stall:Impatient"]}, "wrappers.0", "another task"),
        ({"fault": "shape"}, "env", "in reset: its observation has shape (3,)"),
        ({"fault": "text"}, "env", "is 'cheap', and not numbers"),
        ({"fault": "blind"}, "env", "NaN"),
        ({"fault": "short"}, "env", "step returns 4 values"),
        ({"fault": "unseeded"}, "env", "super().reset(seed=seed)"),
        ({"fault": "nan", "wrappers": [STACK]}, "env", "in step 2: its reward is nan"),
        ({"fault": "raise"}, "env", "in step 3: RuntimeError: sold out (stall.py, line"),
    ],
)
def test_a_request_is_refused_with_the_field_and_the_cause(given, field, says):
    with pytest.raises(InvalidInput) as caught:
        inspect_env(env_spec(**given), TrustPolicy.allowing(["stall"], ["data"], Path("data/runs")))
    assert caught.value.problems[0][0] == field
    assert says in caught.value.problems[0][1]
    assert "this" not in sys.modules


def test_allowed_paths_and_functions_are_made(tmp_path):
    trust = TrustPolicy.allowing(["somewhere/stall.py"], [tmp_path / "data"])
    for path in ("data/../data/summer.csv", str(tmp_path / "data/summer.csv")):
        facts = inspect_env(env_spec(prices=path, max_episode_steps=3, wrappers=[STACK]), trust)
        assert (facts.observation_space["shape"], facts.max_episode_steps) == ([3, 2], 3)
        assert list(facts.code.data_files) == [str(tmp_path / "data/summer.csv")]
    assert inspect_env(env_spec("stall:short_pole"), trust).max_episode_steps == 7


def test_data_belongs_to_the_task_and_a_wrappers_code_to_the_configuration(tmp_path):
    (tmp_path / "own_shaping.py").write_text("import gymnasium, stall\nclass Same(gymnasium.Wrapper): pass\n")
    plain, wrapped = code_of(), code_of(wrappers=["own_shaping:Same"])
    assert (wrapped.environment, plain.wrappers) == (plain.environment, None)
    assert wrapped.wrappers
    held_out = code_of(evaluation={"test_env_kwargs": {"prices": "data/winter.csv"}})
    winter = code_of(env_kwargs={"prices": "data/winter.csv"})
    assert (held_out.environment, held_out.test_environment) == (plain.environment, winter.environment)
    (tmp_path / "data/summer.csv").write_text("1 2 3 5")
    assert code_of().environment != plain.environment
    with pytest.raises(InvalidInput, match="wrappers: stall:Stall is wrapped in NormalizeObservation"):
        code_of(wrappers=["NormalizeObservation"])


@pytest.mark.slow
def test_wrappers_leave_returns_alone_resume_exactly_and_play_once_allowed(tmp_path):
    evaluation = SPEC["evaluation"] | {"test_env_kwargs": {"prices": "data/winter.csv"}}
    spec = SPEC | {"wrappers": ["stall:Curious", STACK], "evaluation": evaluation}
    folder, calls = new_folder(tmp_path / "runs", spec), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 23)
    assert weights_of(train_in(folder)) == weights_of(train_here(tmp_path / "runs", spec))
    assert [warning for event in read_events(folder) for warning in event.warnings] == []
    rows = read_rows(folder)
    assert {row[key] for row in rows for key in ("train_return", "eval_return") if key in row} == {10}
    assert rows[-1]["test_return"] == 26

    file = folder / "checkpoints/best.safetensors"
    assert read_weights(file)[0].format_version == 5
    assert "--import stall" in cli("evaluate", file).stderr
    assert "--allow-path" in cli("evaluate", file, "--import=stall").stderr
    command = ("evaluate", file, "--import=stall", "--episodes=1")
    assert cli_json(*command, "--allow-path=data")[0]["mean_return"] == 10
    assert cli_json(*command, '--env-kwargs={"prices": "secret"}')[0]["mean_return"] == 36


def test_a_stored_run_with_wrappers_plays_and_resumes(tmp_path):
    [stored] = (ROOT / "tests/formats/wrappers5/runs").iterdir()
    folder = shutil.copytree(stored, tmp_path / stored.name)
    policy = rlboard.load_policy(folder / "checkpoints/latest.safetensors")
    observation, _ = rlboard.make_env(policy.env, policy.env_kwargs, wrappers=policy.wrappers).reset(seed=0)
    assert observation.shape == (3, 4)
    assert policy.act(observation) in (0, 1)
    assert read_rows(train_in(folder))[-1]["step"] == 60
    assert [warning for event in read_events(folder) for warning in event.warnings] == []


def test_a_run_folder_from_elsewhere_is_not_trained(tmp_path):
    data = DataFolder(tmp_path / "runs")
    config = read_run_config(new_folder(data.path, SPEC))
    grant(data, config)
    check_allowed(data, config)
    for forged in (
        {"env": "this:Env"},
        {"env_kwargs": {"prices": "secret"}},
        {"env": "CartPole-v1", "env_kwargs": {}, "code": replace(config.code, directory="/")},
    ):
        with pytest.raises(RlboardError, match="was not submitted to"):
            check_allowed(data, config.model_copy(update=forged))


@pytest.mark.slow
def test_the_owner_submits_past_a_server_that_allows_nothing_and_compare_shows_the_diff(tmp_path):
    project, data = tmp_path / "project", tmp_path / "served"
    shutil.copytree(tmp_path / "data", project / "data")
    source = (ROOT / "tests/support/stall.py").read_text()
    spec = SPEC | {"env": "kiosk:Stall", "wrappers": [STACK]}
    (project / "spec.json").write_text(json.dumps(spec))
    with Server(data, "--workers=1") as server:
        assert "--import kiosk" in server.api.post("/runs", json=spec).json()["detail"]
        runs = []
        for factor in (1, 2):
            edited = source.replace("reward = self.prices", f"reward = {factor} * self.prices")
            (project / "kiosk.py").write_text(f'{edited}API_KEY = "planted-{factor}-0123456789abcdef"\n')
            runs += cli_json("submit", "spec.json", f"--data={data}", cwd=project, process=True)
        first, second = (server.until(run, state="finished") for run in runs)
        assert [run["scores"]["test"] for run in (first, second)] == [10, 20]
        assert first["wrappers"] == [STACK]

        [file] = server.client.code_diff(first["id"], second["group"])["files"]
        assert [line for line in file["diff"].splitlines()[2:] if line[0] in "+-"] == [
            "-        reward = 1 * self.prices[self.day - 1]",
            "+        reward = 2 * self.prices[self.day - 1]",
        ]
        page = server.api.get(f"{server.url}/compare", params={"a": first["group"]}).text
        assert "+        reward = 2 * self.prices" in page
        assert "planted" not in page + file["diff"]
        assert file["diff"] in cli("code", "diff", first["id"], second["id"], f"--data={data}").stdout

        server.client.extend(first["id"], 30)
        assert server.until(first, state="finished", step=90)["scores"]["test"] == 10
        assert server.api.get(f"/runs/{first['id']}/video").content.startswith(b"GIF8")


def test_a_time_limit_wrapper_makes_another_task(empty_server):
    limit = {"name": "TimeLimit", "kwargs": {"max_episode_steps": 5}}
    spec = SPEC | {"env": "CartPole-v1", "env_kwargs": {}}
    folders = [new_folder(empty_server.data, spec | {"wrappers": each}) for each in ([], [STACK], [limit])]
    plain, stacked, limited = (empty_server.client.run(folder.name)["group"] for folder in folders)
    assert len({plain, stacked, limited}) == 3
    assert "different tasks" not in empty_server.api.get("/compare", params={"a": plain, "b": stacked}).text
    assert "TimeLimit=5" in empty_server.api.get("/compare", params={"a": plain, "b": limited}).text


def test_credentials_are_hidden_however_the_code_spells_them():
    forms = [
        'API_KEY = "{}"',
        "password: str = '{}'",
        'f(a="b", api_key="{}")',
        'os.getenv("HF_TOKEN", "{}")',
    ]
    forms += ['{{"secret": "{}"}}', 'environ["API_KEY"] = (\n    "{}"\n)']
    for form in forms:
        assert hide_in_source(form.format("planted-0123456789")) == form.format("[hidden]")
    assert hide_in_source('key = "price"') == 'key = "price"'
