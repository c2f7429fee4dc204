"""The user goes on editing their environment while runs of it wait, train and are extended."""

import pytest

from harness import QUICK, Server, cli_json
from rlboard import InvalidInput

SOURCE = """
import gymnasium as gym
import numpy as np


class Paying(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        return np.zeros(1, np.float32), {reward}, True, False, {{}}


gym.register("Paying-v0", Paying)
"""
SPEC = QUICK | {"env": "Paying-v0", "steps": 200}


@pytest.mark.slow
def test_each_version_of_an_environments_code_is_a_task_until_they_are_merged(tmp_path):
    module = tmp_path / "paying.py"
    module.write_text(SOURCE.format(reward=-3.0))
    with Server(tmp_path / "data", "--workers=1", "--import", module) as server:
        client = server.client

        def rows(**options):
            return [(row["score"], row["n"], row["steps"]) for row in client.leaderboard(**options)["rows"]]

        first, second = client.submit(SPEC, seeds=[0, 1])
        assert list(first["code"]["files"]) == [str(module)], "none of rlboard's own code counts"
        module.write_text(SOURCE.format(reward=-30.0))
        [third] = client.submit(SPEC, seed=2)
        client.wait([first, second, third])
        assert rows() == [(-30, 1, 200), (-3, 2, 200)], "seeds that waited trained on the code they came with"
        new, old = (board["task"] for board in client.leaderboard()["boards"])
        assert (new["label"], old["label"]) == ("Paying-v0", f"Paying-v0 (code {old['code'][:10]})")
        assert server.api.get("/best?env=Paying-v0").headers["X-Run-Id"] == third["id"]
        assert "1 earlier version of this environment's code" in server.api.get(server.url).text

        module.write_text(SOURCE.format(reward=-30.0) + "\n# Only a comment is new.\n")
        [fourth] = client.submit(SPEC, seed=3)
        assert fourth["group"] == third["group"]
        [repeat] = client.confirm("Paying-v0", seeds=1, task=old["id"])
        client.wait([client.extend(first, 200), fourth, repeat])
        assert client.metrics(first)["eval_return"]["value"] == [-3, -3], "an extension stays on its task"
        assert rows(task=old["id"], fresh=True) == [(-3, 1, 200)]
        assert sorted(rows(task=old["id"])) == [(-3, 1, 400), (-3, 2, 200)]

        assert "as it is now" in server.api.get(f"{server.url}/runs/{second['id']}").text
        client.wait(client.extend(second, 200, code="current"))
        assert client.metrics(second)["eval_return"]["value"] == [-3, -30]
        assert sorted(rows(task=new["id"], score="max")) == [(-30, 1, 400), (-30, 2, 200)]
        assert sorted(rows(task=new["id"], score="mean", goal="min")) == [(-30, 1, 400), (-30, 2, 200)]
        assert sorted(rows(task=old["id"])) == [(-3, 1, 400), (-3, 2, 200)]

        versions = [old["code"], new["code"]]
        with pytest.raises(InvalidInput, match="unknown version"):
            client.merge_code([old["code"], "other"], env="Paying-v0")
        merged = client.merge_code(versions, env="Paying-v0")
        assert [(each["version"], each["same_as"]) for each in merged] == [
            (old["code"], None),
            (new["code"], old["code"]),
        ]
        assert (-16.5, 4, 200) in rows()
        assert client.run(third)["group"] == first["group"]
    data = ("--data", tmp_path / "data")
    assert len({row["task"] for row in cli_json("compare", *data)}) == 1
    cli_json("code", "split", *versions, "--env=Paying-v0", *data)
    assert len({row["task"] for row in cli_json("compare", *data)}) == 2
