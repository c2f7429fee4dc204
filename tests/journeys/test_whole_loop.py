from pathlib import Path

import gymnasium
import psutil

import rlboard
from harness import QUICK, read_rows, train_here


def test_from_a_post_to_playing_the_best_weights(service, tmp_path):
    spec = {"env": "CartPole-v1", "algorithm": "ppo", "seeds": [0, 1, 2], "steps": 15_000}
    evaluation = {"every": 2500, "episodes": 3, "validation_episodes": 5, "test_episodes": 5}
    response = service.api.post("/runs", json=spec | {"evaluation": evaluation})
    assert response.status_code == 201
    runs = service.client.wait(response.json()["runs"])
    assert [(run["state"], run["step"]) for run in runs] == [("finished", 15_000)] * 3

    [row] = [
        row for row in service.client.leaderboard("CartPole-v1")["rows"] if row["group"] == runs[0]["group"]
    ]
    assert (row["n"], row["runs"], row["metric"]) == (3, [run["id"] for run in runs], "eval_return")
    assert row["low"] <= row["score"] <= row["high"]
    assert len(service.client.metrics(runs[0], "eval_return")["eval_return"]["step"]) == 6
    assert "finished" in service.client.logs(runs[0])

    policy = rlboard.load_policy(service.client.download(env="CartPole-v1", path=tmp_path / "best"))
    env, total = gymnasium.make("CartPole-v1"), 0
    for episode in range(10):
        observation, _ = env.reset(seed=episode)
        policy.reset()
        ended = False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, ended = total + reward, terminated or truncated
    assert total / 10 > 150, "random play scores about 22"


def test_a_worker_gives_what_any_other_process_gives_for_the_seed(service, tmp_path):
    [run] = service.client.wait(service.client.submit(QUICK, seed=5))
    here, there = train_here(tmp_path, QUICK | {"seed": 5}), Path(run["path"])
    assert [row.get("loss") for row in read_rows(here)] == [row.get("loss") for row in read_rows(there)]
    assert (here / "checkpoints/best.safetensors").read_bytes() == service.client.download(
        run, tmp_path
    ).read_bytes()


def test_the_server_listens_on_loopback_and_never_imports_torch(service):
    [run] = service.client.wait(service.client.submit(QUICK, seed=6))
    for path in ("/", "/submit", "/docs", f"/runs/{run['id']}", "/api/v1/envs", "/api/v1/best?env=Toy-v0"):
        assert service.api.get(service.url + path).status_code == 200

    def has_torch(process):
        return any("libtorch" in region.path for region in process.memory_maps())

    server = psutil.Process(service.process.pid)
    assert not has_torch(server)
    assert any(map(has_torch, server.children(recursive=True)))
    assert {each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
