"""The manual's algorithm, installed as another package."""

import re
import subprocess
import sys

import pytest
import torch

import rlboard
from harness import ROOT, TOY_ENVS, ServerProcess
from rlboard.trainer.evaluation import play

pytestmark = pytest.mark.slow

BROKEN = 'broken = "nowhere:ENTRY"\nppo = "reinforce:ENTRY"\nodd = "reinforce:ReinforceParams"\n'


def test_it_trains_through_the_service_beside_broken_ones(tmp_path):
    manual = (ROOT / "docs" / "plugins.md").read_text()
    source, site = tmp_path / "source", tmp_path / "site"
    (source / "reinforce").mkdir(parents=True)
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.S):
        (source / name).write_text(text + BROKEN * name.endswith(".toml"))
    offline = ["--quiet", "--disable-pip-version-check", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)

    with ServerProcess(
        tmp_path / "data", "--workers=1", "--import", TOY_ENVS, PYTHONPATH=str(site)
    ) as server:
        listed = {each["name"]: each for each in server.get("/algorithms")["algorithms"]}
        assert listed["reinforce"]["model_params"]["mlp"]["batch_size"]["default"] == 200
        assert listed["ppo"]["title"] != "REINFORCE"
        assert 'data-algorithm="reinforce"' in server.api.get(f"{server.url}/submit").text
        for algorithm, params, says in [
            ("broken", {}, "No module named 'nowhere'"),
            ("odd", {}, "should be an rlboard.AlgorithmEntry"),
            ("reinforce", {"batch_size": 1}, "params.batch_size"),
        ]:
            with pytest.raises(rlboard.InvalidInput, match=says):
                server.client.submit(env="Toy-v0", algorithm=algorithm, params=params)

        params = {"batch_size": 50, "gamma": 0.1, "n_envs": 2}
        [run] = server.client.wait(
            server.client.submit(env="Toy-v0", algorithm="reinforce", steps=2000, params=params)
        )
        assert run["scores"]["test"] >= 9, run["error"]

        slow = {"env": "Toy-v0", "algorithm": "reinforce", "steps": 2000, "env_kwargs": {"delay": 0.001}}
        paused = server.client.pause(server.training(slow | {"params": params}))
        server.until(paused, state="paused")
        resumed = server.client.wait(server.client.resume(paused))
        assert (resumed["warnings"], resumed["scores"]) == ([], run["scores"])
        actors = [
            rlboard.load_policy(f"{each['path']}/checkpoints/latest.safetensors") for each in (run, resumed)
        ]
        assert all(map(torch.equal, *(each.network.parameters() for each in actors)))
        assert not any("libtorch" in each.path for each in server.family()[0].memory_maps())
        policy = rlboard.load_policy(server.client.download(run, tmp_path))

    import toy_envs  # noqa: F401

    assert sum(episode.score for episode in play(policy, rlboard.make_env("Toy-v0"), 10, seed=0)) >= 90
