"""What earlier releases stored opens whole. The folders beside this file must never be edited."""

import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import psycopg
import pytest
import torch
from safetensors.numpy import load_file
from safetensors.torch import load

from harness import Server, read_rows, train_in, weights_of
from rlboard import load_networks, load_policy
from rlboard.app.db import jobs
from rlboard.app.db.location import open_for
from rlboard.rundir.checkpoints import state_path
from rlboard.rundir.commands import read_events
from rlboard.rundir.layout import DataFolder
from rlboard.spec.resources import Needs
from rlboard.trainer.checkpoints.full import read_full_checkpoint
from rlboard.trainer.run.loop import Stopped

DQN, PPO = "dqn-cartpole-v1-s0-02cbeb4f", "ppo-pendulum-v1-s0-4387a28e"
FAILED, QUEUED = "ppo-cartpole-v1-s0-83682679", "ppo-cartpole-v1-s0-ceab66f4"


def leaves(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for key, each in pairs for name, leaf in leaves(each, f"{path}/{key}").items()}
    return {path: value.tolist() if hasattr(value, "tolist") else value}


def assert_ends_like_a_run_that_was_never_paused(folder, twin):
    """A wrong conversion of the optimiser or the buffer would lead elsewhere."""
    twin.mkdir()
    shutil.copy(folder / "config.json", twin)
    ended, expected = (load(weights_of(each)) for each in (folder, train_in(twin)))
    torch.testing.assert_close(ended, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "td3"])
def test_full_checkpoints_of_format_2_resume(tmp_path, algorithm):
    [stored] = Path(__file__).with_name("checkpoint2").glob(f"runs/{algorithm}-*")
    folder = train_in(shutil.copytree(stored, tmp_path / stored.name))
    assert read_rows(folder)[:3] == read_rows(stored)
    assert [row["step"] for row in read_rows(folder)] == [20, 40, 60, 80, 100]
    assert_ends_like_a_run_that_was_never_paused(folder, tmp_path / "twin")


@pytest.mark.slow
def test_version_7_with_copies_of_code_and_merged_versions(tmp_path):
    shutil.copytree(Path(__file__).with_name("v7"), tmp_path / "data")
    module = shutil.copy(next((tmp_path / "data" / "code").glob("25f8696d*")), tmp_path / "paying.py")
    with Server(tmp_path / "data", "--workers=1", "--import", module) as server:
        client = server.client
        assert [(row["group"], row["score"], row["n"]) for row in client.leaderboard()["rows"]] == [
            ("e2f25643a131", 5, 1),
            ("7be5b04066dd", pytest.approx((1 + 1 + 2) / 3), 3),
        ]
        assert [(each["version"], each["same_as"]) for each in client.code_versions()] == [
            ("d08938dcdcd7", None),
            ("922dca6fcd4b", None),
            ("76bf05fdbd58", "d08938dcdcd7"),
        ]
        # The module now pays 5, and the run's copy of it 2.
        run = client.wait(client.extend("ppo-paying-v0-s2-bd74c589", 20))
        assert (run["state"], run["step"], run["scores"]["test"], run["warnings"]) == ("finished", 40, 2, [])


def test_version_6_with_resources_on_each_database(database_url, tmp_path):
    data = shutil.copytree(
        Path(__file__).with_name("v6") / ("postgresql" if database_url else "sqlite"), tmp_path / "data"
    )
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute((data / "dump.sql").read_text())
    with Server(data, "--workers=0", RLBOARD_DATABASE_URL=database_url) as server:
        queued, ended = server.client.runs()
        assert (ended["group"], ended["node"], ended["notes"]) == ("b29a157504fb", "lab", "kept")
        assert server.client.extend(ended, 10)["state"] == queued["state"] == "queued"
    with (
        mock.patch.dict(os.environ, RLBOARD_DATABASE_URL=database_url),
        open_for(DataFolder(data)).begin() as connection,
    ):
        claimed = [jobs.claim(connection) for _ in range(2)]
    assert [(job.run_id, Needs.decode(job.needs).cpus) for job in claimed] == [
        (queued["id"], 2),
        (ended["id"], 2),
    ]


@pytest.mark.slow
def test_version_5_with_populations_a_schedule_and_pixels(tmp_path):
    shutil.copytree(Path(__file__).with_name("v5"), tmp_path / "data")
    with Server(tmp_path / "data", "--workers=1") as server:
        client = server.client
        waiting, ended = client.sweeps()
        assert (ended["state"], client.run(ended["best"])["group"]) == ("finished", "2061f1f929a8")
        last = {"step": 80, "member": 1, "donor": 0, "params": {"learning_rate": 0.001, "n_epochs": 2}}
        assert ended["lineage"][1] == last
        assert ended["rounds"][1] == {"step": 80, "scores": [20, 13], "copied": [1], "reason": None}
        assert [event["step"] for event in client.run(ended["runs"][1])["events"]] == [40, 80]
        [scheduled], [pixels] = client.runs(q="scheduled"), client.runs(model="impala")
        assert (scheduled["group"], pixels["group"]) == ("6b56a443e1da", "f06a3ddb50d8")
        assert scheduled["generalisation"] == {"train": 40, "test": 3, "gap": 37}
        network = load_policy(client.download(pixels, tmp_path)).network
        outputs = network((torch.arange(21 * 21 * 3) % 256).reshape(1, -1))[0].tolist()
        assert outputs == pytest.approx([0.0010648, -0.00033393, -0.00033393, -0.0010648], rel=1e-3, abs=1e-9)

        waiting = client.wait_sweep(client.resume_sweep(waiting))
        assert (waiting["step"], [each["step"] for each in waiting["lineage"]]) == (240, [40, 80])
        assert [run["warnings"] for run in client.runs(model="mlp")] == [[]] * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "run", sorted(path.name for path in Path(__file__).with_name("v4").glob("runs/*-s0-*"))
)
def test_version_4_full_checkpoints_are_restored_whole(tmp_path, run):
    folder = shutil.copytree(Path(__file__).with_name("v4") / "runs" / run, tmp_path / run)
    before = leaves(read_full_checkpoint(state_path(folder, 60)).state["agent"])
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: True)
    assert before.items() <= leaves(read_full_checkpoint(state_path(folder, 60)).state["agent"]).items()
    assert read_rows(train_in(folder))[-1]["step"] == 100
    assert [(event.kind, event.warnings) for event in read_events(folder)] == [("pause", [])]
    assert_ends_like_a_run_that_was_never_paused(folder, tmp_path / "twin")


@pytest.mark.slow
def test_version_4_with_commands_and_paused_runs(tmp_path):
    shutil.copytree(Path(__file__).with_name("v4"), tmp_path / "data")
    with Server(tmp_path / "data", "--workers=1") as server:
        client = server.client
        [run], paused = client.runs(state="finished"), client.runs(state="paused")
        assert (run["group"], run["steps"], run["notes"], run["warnings"]) == (
            "b098e318b961",
            150,
            "kept",
            [],
        )
        assert run["changes"] == ["learning_rate=0.0003 until 60", "extended from 100"]
        kinds = ["pause", "params", "checkpoint", "evaluate", "resume", "extend"]
        assert [event["kind"] for event in run["events"]] == kinds
        assert load_policy(client.download(run, tmp_path, checkpoint=60)).step == 60
        ended = client.wait([client.extend(run, 10), client.resume(paused[0])])
        assert [(each["step"], each["warnings"]) for each in ended] == [(160, []), (100, [])]
        assert len(paused) == 15


def test_version_3_with_memory_self_play_and_a_solved_step(tmp_path):
    shutil.copytree(Path(__file__).with_name("v3"), tmp_path / "data")
    with Server(tmp_path / "data", "--workers=0") as server:
        runs = {run["model"]: run for run in server.client.runs()}
        files = {model: server.client.download(run, tmp_path / model) for model, run in runs.items()}
        assert {"player_return/left", "player_return/right"} <= set(server.client.metrics(runs["mlp"]))
    assert {
        model: (run["group"], run["scores"]["test"], run["solved_step"], run["pct_oracle"], run["warnings"])
        for model, run in runs.items()
    } == {
        "mpn": ("08d038ed19eb", -1, None, -100, []),
        "lstm": ("bcc6ac1cd4e3", 9, None, None, []),
        "gru": ("73d8d7cfcd15", -1, 100, None, []),
        "mlp": ("27b5b9023e7b", 0, None, None, []),
    }
    after_three_steps = {
        "mpn": [-0.00919109, 0.00391856],
        "lstm": [0.16963840, -0.11909509],
        "gru": [0.00888296, 0.00018098, -0.00411509],
    }
    for model, outputs in after_three_steps.items():
        policy = load_policy(files[model])
        inputs = torch.linspace(-1, 1, 3 * policy.observation_space.shape[0]).reshape(3, 1, -1)
        assert policy.network(inputs)[0][-1, 0].tolist() == pytest.approx(outputs, abs=1e-6)
    action = load_policy(files["mlp"]).act(np.linspace(-1, 1, 24))
    assert action == pytest.approx([-0.6196488, -0.3193566], abs=1e-6)
    assert set(load_networks(files["mlp"])) == {"actor", "critic", "critic_target", "temperature"}
    assert set(load_networks(files["lstm"])) == {"q", "q_target"}


def test_version_2_with_chosen_keys_and_a_logged_run(tmp_path):
    shutil.copytree(Path(__file__).with_name("v2"), tmp_path / "data")
    with Server(tmp_path / "data", "--workers=0") as server:
        assert server.client.metrics("theirs")["train_return"] == {"step": [1, 2], "value": [5, 7]}
        [run] = server.client.runs(algorithm="mine")
        assert (run["state"], run["source"], run["params"]) == ("finished", "start_run", {"lr": 0.1})
        assert server.client.metrics(run)["eval_return"] == {"step": [10, 20, 30], "value": [1, None, 3]}
        assert load_file(server.client.download(run, tmp_path))["layer.weight"].tolist() == [1, 2]


@pytest.mark.slow
def test_version_1(tmp_path):
    shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "data")
    with Server(tmp_path / "data", "--workers=1") as server:
        client = server.client
        dqn, ppo, failed = (client.run(run) for run in (DQN, PPO, FAILED))
        assert (dqn["name"], dqn["notes"], dqn["tags"]) == ("renamed", "a note", ["first"])
        assert (dqn["state"], dqn["group"], dqn["params"]["net_arch"]) == ("finished", "8c48b6307f92", [4])
        assert (dqn["scores"]["final"], dqn["scores"]["test"], dqn["best"]["validation_return"]) == (
            9,
            10,
            10,
        )
        assert client.metrics(DQN)["eval_return"] == {"step": [200, 400], "value": [9, 9]}
        assert ppo["scores"]["mean"] == pytest.approx(-1547.238543)
        assert failed["state"] == "failed"
        assert "cuda:9" in failed["traceback"]
        assert dqn["warnings"] == ppo["warnings"] == failed["warnings"] == []

        assert load_policy(client.download(DQN, tmp_path)).act([0.1, -0.2, 0.05, 0.3]) == 1
        policy = load_policy(client.download(PPO, tmp_path))
        assert policy.act([0.6, 0.8, -2]) == pytest.approx([-0.0276496], abs=1e-6)

        spec = {
            "env": "CartPole-v1",
            "algorithm": "ppo",
            "steps": 64,
            "evaluation": {"every": 0, "test_episodes": 0},
        }
        again = server.api.post("/runs", json=spec, headers={"Idempotency-Key": "k"})
        assert again.json()["runs"][0]["id"] == QUEUED
        assert server.api.patch(f"/runs/{DQN}", json={"return_key": ""}).status_code == 200
        assert client.wait(QUEUED)["state"] == "finished"
