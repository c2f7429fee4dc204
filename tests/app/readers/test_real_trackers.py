"""Folders that W&B, MLflow, Sacred and Hydra are writing at this moment, as a watching server shows them."""

from contextlib import ExitStack

import pytest

from clusters import NoNamespace
from harness import Server, wait_until
from rlboard import NotFound
from tracker_script import FAILING, RUNS, TRACKERS, curve, running

pytestmark = pytest.mark.slow


def points(server, run, key):
    try:
        if key not in server.client.run(run)["keys"]:
            return []
    except NotFound:
        # A database that is still being made shows as a run with a warning, until it is whole.
        return []
    series = server.client.metrics(run, key)[key]
    return list(zip(series["step"], series["value"], strict=True))


def run_with_curve(server, script, expected):
    def find():
        assert script.poll() is None
        return next(
            (run for run in server.client.runs() if points(server, run, "train_return") == expected), None
        )

    return wait_until(find)


@pytest.mark.parametrize("tracker", TRACKERS)
def test_a_server_follows_a_real_tracker(tracker, tmp_path):
    watched, runs = tmp_path / "watched", []
    watched.mkdir()
    with ExitStack() as stack:
        try:
            script = stack.enter_context(running(tracker, watched, home=tmp_path))
        except NoNamespace as error:
            pytest.skip(f"trackers are kept from outside addresses, and {error}")
        server = stack.enter_context(Server(tmp_path / "data", "--workers=0", "--watch", watched))
        for config in RUNS:
            for count in range(1, len(curve(config)) + 1):
                script.stdin.write(b"\n")
                run = run_with_curve(server, script, curve(config)[:count])
            assert run["state"] not in ("finished", "failed")
            script.stdin.write(b"\n")
            runs.append(run)
        assert script.wait(60) == 0

        for run, config in zip(runs, RUNS, strict=True):
            # Hydra keeps no record of how a run ended.
            state = "unknown" if tracker == "hydra" else "failed" if config == FAILING else "finished"
            server.until(run, state=state, warnings=[])
            found = server.client.run(run)
            assert (found["env"], found["seed"]) == (config["env_id"], config["seed"])
            assert found["params"] == {"lr": config["lr"]}
            assert points(server, run, "train_return") == curve(config)
            if tracker == "hydra":
                assert points(server, run, "eval_return") == [(step, x + 100) for step, x in curve(config)]
            if tracker in ("sacred", "pymarl") and config == FAILING:
                assert "the loss is not finite" in found["error"]

        groups = {run["id"]: run["group"] for run in server.client.runs()}
        assert groups.keys() == {run["id"] for run in runs}
        first, second, third, fourth = (groups[run["id"]] for run in runs)
        assert first == second != third == fourth
