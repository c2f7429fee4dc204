"""Starting a run from another's weights."""

import json

import pytest
from safetensors.numpy import load_file

from harness import cli_json, train_in

SPEC = {
    "env": "CartPole-v1",
    "algorithm": "a2c",
    "steps": 10,
    "preset": False,
    "backend": "torch",
    "params": {"n_envs": 1, "net_arch": [4], "normalize_observations": True},
    "evaluation": {"every": 0, "test_episodes": 0},
}


@pytest.mark.slow
def test_a_child_has_its_parents_weights_and_outlives_it(empty_server, tmp_path):
    client, api, runs = empty_server.client, empty_server.api, empty_server.data / "runs"

    def refusal(**changes):
        response = api.post("/runs", json=SPEC | {"init_from": parent["id"]} | changes)
        assert response.status_code == 422
        return response.text

    [parent] = client.submit(SPEC)
    assert "has not saved any weights" in refusal()
    best = train_in(runs / parent["id"]) / "checkpoints/best.safetensors"
    before, kept = load_file(best), tmp_path / "kept.safetensors"
    kept.write_bytes(best.read_bytes())
    assert "params.net_arch is [4] in the weights" in refusal(params={})
    assert "normalize_observations should be true" in refusal(params={"net_arch": [4]})
    assert "their actions are discrete(n=2" in refusal(env="Acrobot-v1")
    assert "init_from" in refusal(init_from="no-such-run")
    assert "--allow-path" in refusal(init_from=str(kept))
    assert "evaluation.test_options.0.day" in refusal(evaluation={"test_options": [{"day": str(kept)}]})

    # One step is less than a rollout, so the networks stay as they were loaded.
    [child] = client.submit(SPEC | {"init_from": parent["id"], "seed": 1, "stop": {"max_seconds": 1e-9}})
    [seed] = client.submit(SPEC | {"init_from": parent["id"], "seed": 2})
    assert child["parent"] == parent["id"]
    assert seed["group"] != parent["group"]
    assert f'/runs/{parent["id"]}"' in api.get(f"{empty_server.url}/runs/{child['id']}").text
    client.cancel(parent["id"])
    client.delete(parent["id"])
    after = load_file(train_in(runs / child["id"]) / "checkpoints/best.safetensors")
    assert all((after[name] == before[name]).all() for name in before if "moments" not in name)
    assert after["observation_moments.count"] == pytest.approx(before["observation_moments.count"], abs=2)
    assert "a deleted run" in api.get(f"{empty_server.url}/runs/{child['id']}").text

    assert f"{seed['id']}/initial" in api.get(f"{empty_server.url}/submit?from={seed['id']}").text
    [again] = client.submit(SPEC | {"init_from": f"{seed['id']}/initial"})
    assert (again["group"], again["parent"]) == (seed["group"], parent["id"])

    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    [local] = cli_json("train", tmp_path / "spec.json", "--init-from", kept, "--data", tmp_path / "other")
    assert (local["group"], local["parent"]) == (seed["group"], None)
