"""Commands to runs that real workers train."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from harness import (
    ENDLESS,
    QUICK,
    cli,
    cli_json,
    is_alive,
    new_folder,
    rows_without_times,
    train_here,
    wait_until,
    weights_of,
    write_run,
)
from rlboard import InvalidInput, WrongState, load_policy
from rlboard.rundir.checkpoints import state_steps
from rlboard.rundir.status import record_end

SLOW = QUICK | {"steps": 1500, "log_every": 20, "env_kwargs": {"delay": 0.002}}
IDLE = {"env": "CartPole-v1", "algorithm": "sac", "steps": 100}


def done(server, run):
    """The run, once no command is waiting."""
    return wait_until(lambda: (now := server.client.run(run))["events"][-1]["step"] is not None and now)


@pytest.mark.slow
def test_a_pause_frees_the_slot_and_changes_nothing(service, tmp_path):
    client, other, run = service.client, service.training(ENDLESS), service.training(SLOW)
    [waiting], worker = client.submit(QUICK), psutil.Process(run["pid"])
    assert service.api.post(f"/runs/{run['id']}/pause").status_code == 202
    paused = service.until(run, state="paused", pid=None)
    assert not is_alive(worker)
    assert client.wait(waiting)["state"] == "finished"
    assert client.run(run) == paused
    with pytest.raises(
        WrongState, match="the run is paused, and only one that is queued or running can be paused"
    ):
        client.pause(run)

    assert client.resume(run)["state"] in ("queued", "running")
    run, alone = client.wait(run), train_here(tmp_path, SLOW)
    assert (weights_of(run["path"]), rows_without_times(run["path"])) == (
        weights_of(alone),
        rows_without_times(alone),
    )
    pause, resume = run["events"]
    assert (pause["kind"], resume["kind"], run["warnings"], run["group"]) == (
        "pause",
        "resume",
        [],
        paused["group"],
    )
    assert paused["step"] <= pause["step"] == resume["step"] <= paused["step"] + 20
    client.wait(client.cancel(other))


def test_a_running_run_checkpoints_evaluates_and_takes_a_new_learning_rate(service, tmp_path):
    client, run = service.client, service.training(ENDLESS | {"evaluation": {"every": 10**8, "episodes": 2}})
    wait_until(lambda: "learning_rate" in client.run(run)["keys"])
    client.checkpoint(run)
    client.evaluate(run)
    assert client.change(run, learning_rate=0.02, gamma=0.99)["params"]["learning_rate"] == 0.02
    saved, evaluated, changed = done(service, run)["events"]
    assert changed["params"] == {"learning_rate": 0.02}
    assert load_policy(client.download(run, tmp_path, checkpoint=saved["step"])).step == saved["step"]
    assert client.metrics(run)["eval_return"]["step"] == [evaluated["step"]]

    for kind in ("checkpoint", "checkpoint", "evaluate", "evaluate"):
        key = {"Idempotency-Key": f"{kind} {run['id']}"}
        assert service.api.post(f"/runs/{run['id']}/{kind}", headers=key).status_code == 202
    assert [event["kind"] for event in done(service, run)["events"][3:]] == ["checkpoint", "evaluate"]

    service.further(run, changed["step"] + 200)
    rates = client.metrics(run)["learning_rate"]
    assert rates["value"] == [0.0003 if step <= changed["step"] else 0.02 for step in rates["step"]]
    client.pause(run)
    service.until(run, state="paused")
    ended = client.cancel(run)
    assert (ended["state"], ended["changes"]) == (
        "cancelled",
        [f"learning_rate=0.0003 until {changed['step']}"],
    )
    assert ended["group"] != run["group"], "it is no longer a seed of what was submitted"
    with pytest.raises(WrongState, match="cancelled"):
        client.resume(run)


@pytest.mark.slow
def test_seeds_that_are_extended_alike_stay_together(service):
    client = service.client
    runs = client.wait(client.submit(QUICK, env="Extended-v0", seeds=[0, 1, 2]))
    before = client.metrics(runs[0])["train_return"]
    assert [client.extend(run, 400)["steps"] for run in runs[:2]] == [1000, 1000]
    first, second = client.wait(runs[:2])
    assert (first["state"], first["step"], first["warnings"]) == ("finished", 1000, [])
    after = client.metrics(first)
    assert after["train_return"]["value"][: len(before["value"])] == before["value"]
    assert first["scores"]["test"] == after["test_return"]["value"][1]
    assert first["group"] == second["group"] != runs[2]["group"]
    labels = {row["n"]: row["label"] for row in client.leaderboard("Extended-v0")["rows"]}
    assert labels == {3: "ppo steps=600", 2: "ppo steps=1000 changes=extended from 600"}


@pytest.mark.slow
def test_pruning_keeps_the_weights_and_a_pruned_run_can_still_be_extended(service):
    client = service.client
    [run], live = client.wait(client.submit(QUICK, seed=41)), service.training(ENDLESS)
    folder, size = Path(run["path"]), None
    assert run["id"] not in [each["run"] for each in client.prune()]
    for dry_run, left in ((True, [600]), (False, [])):
        freed = {each["run"]: each["bytes"] for each in client.prune(0, dry_run)}
        size = size or (folder / "checkpoints/state/step-600.safetensors").stat().st_size
        assert (freed[run["id"]], live["id"] in freed, state_steps(folder)) == (size, False, left)
    usage = service.get("/storage")
    assert usage["prunable"] == 0
    assert usage["parts"]["runs"] > len(weights_of(folder))
    client.wait(client.cancel(live))
    run = client.wait(client.extend(run, 100))
    assert (run["state"], run["step"]) == ("finished", 700)
    assert "at step 600 it went on from its weights alone" in run["warnings"][0]


def test_a_failed_run_can_be_resumed_by_hand(service):
    [run] = service.client.wait(service.client.submit(QUICK, env_kwargs={"fault": "raise"}))
    assert service.client.change(run, learning_rate=1e-5)["params"]["learning_rate"] == 1e-5
    assert service.client.resume(run)["error"] is None
    assert service.client.wait(run)["state"] == "failed"
    assert service.client.logs(run).count("training ppo") == 2


@pytest.mark.slow
def test_one_evaluation_on_request_does_not_become_the_score(service):
    run = service.training(ENDLESS | {"env": "Fingerprint-v0", "evaluation": {"every": 0, "episodes": 1}})
    service.client.evaluate(run)
    done(service, run)
    keys = service.client.wait(service.client.cancel(run))["keys"]
    assert ("requested_eval_return" in keys, "eval_return" in keys) == (True, False)


@pytest.mark.slow
def test_cancelling_an_extension_that_has_not_begun_leaves_the_run_finished(viewer):
    folder = train_here(viewer.data, IDLE | {"env": "Pendulum-v1", "evaluation": QUICK["evaluation"]})
    record_end(folder, "finished")
    client = viewer.client
    assert client.extend(folder.name, 50)["state"] == "queued"
    run = client.cancel(folder.name)
    assert (run["state"], run["steps"], run["events"], run["changes"]) == ("finished", 100, [], [])
    assert client.extend(run, 20)["changes"] == ["extended from 100"]


def test_a_renamed_folder_is_not_queued_where_no_worker_would_find_it(viewer):
    [run] = viewer.client.submit(IDLE, env="Pendulum-v1")
    viewer.client.pause(run)
    Path(run["path"]).rename(renamed := viewer.data / "runs" / "my best run")
    [run] = wait_until(lambda: [each for each in viewer.client.runs() if each["path"] == str(renamed)])
    with pytest.raises(WrongState, match="renamed"):
        viewer.client.resume(run)


def test_a_run_that_waits_with_no_job_can_be_resumed(viewer):
    folder = new_folder(viewer.data, IDLE | {"env": "Pendulum-v1"})
    assert viewer.client.resume(folder.name)["state"] == "queued"
    with pytest.raises(WrongState, match="the run is queued"):
        viewer.client.resume(folder.name)


def test_a_run_that_waits_is_paused_changed_and_resumed_at_once(viewer):
    client = viewer.client
    [run] = client.submit(IDLE, env="Pendulum-v1")
    [twin] = client.submit(IDLE, env="Pendulum-v1", params={"tau": 0.5})
    assert client.pause(run)["state"] == "paused"
    changed = client.change(run, tau=0.5)
    assert (changed["group"], changed["changes"]) == (twin["group"], [])
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: viewer.api.post(f"/runs/{run['id']}/resume").status_code, range(8))
    assert sorted(answers) == [202] + [409] * 7
    assert [each["kind"] for each in client.run(run)["events"]] == ["pause", "params", "resume"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"net_arch": [8]},
            "params.net_arch: cannot change once a run has been submitted; these can: learning_rate",
        ),
        ({"lr": 0.1}, "params.lr: unknown name 'lr', the nearest is 'learning_rate'"),
        ({"learning_rate": -1}, "params.learning_rate: should be greater than 0"),
        ({"learning_rate": float("nan")}, "params.learning_rate: should be a finite number"),
        ({"ent_coef": 0.1}, "params.ent_coef: cannot change between 'auto' and a number"),
    ],
)
def test_a_bad_change_is_refused_whole(viewer, params, message):
    [run] = viewer.client.submit(IDLE, env="Pendulum-v1")
    with pytest.raises(InvalidInput, match=message):
        viewer.client.change(run, params, tau=0.1)
    assert viewer.client.run(run) == run


def test_commands_that_do_not_fit_the_state_are_refused(viewer):
    [run] = viewer.client.submit(IDLE, env="Pendulum-v1")
    write_run(viewer.data / "runs" / "theirs", [1])
    copied = shutil.copytree(
        Path(__file__).parents[2] / "formats/v1/runs", viewer.watched, dirs_exist_ok=True
    )
    watched = wait_until(
        lambda: [each for each in viewer.client.runs(state="finished") if str(copied) in each["path"]]
    )
    for run_id, commands in (
        (run["id"], ("resume", "checkpoint", "evaluate", "extend")),
        ("theirs", ("pause", "resume", "cancel", "checkpoint", "evaluate", "extend")),
        (watched[0]["id"], ("extend", "resume")),
    ):
        for command in commands:
            assert viewer.api.post(f"/runs/{run_id}/{command}", json={"steps": 5}).status_code == 409
    assert viewer.api.patch("/runs/theirs", json={"name": "new", "params": {"gamma": 1}}).status_code == 409
    assert viewer.client.run("theirs")["name"] == "theirs"
    assert viewer.api.post("/runs/nobody/pause").status_code == 404


@pytest.mark.slow
def test_every_command_from_the_command_line(service):
    run, data = service.training(ENDLESS), f"--data={service.data}"
    for words in (["checkpoint"], ["evaluate-now"], ["set", "learning_rate=1e-3"]):
        assert cli_json(*words, run["id"], data)[0]["state"] == "running"
    cli_json("pause", run["id"], f"--url={service.url}")
    service.until(run, state="paused")
    refused = cli("resume", "nobody", run["id"], data)
    assert (refused.returncode, refused.stderr) == (1, "Error: nobody: there is no run 'nobody'\n")
    assert cli("set", run["id"], "n_envs=3", data).returncode == 2
    service.until(run, state="running")
    cli_json("cancel", run["id"], data)
    kinds = [each["kind"] for each in service.client.wait(run)["events"]]
    assert kinds == ["checkpoint", "evaluate", "params", "pause", "resume", "cancel"]

    [run] = service.client.wait(service.client.submit(QUICK, seed=42))
    assert cli_json("extend", run["id"], "--steps=200", "--wait", data)[0]["step"] == 800
    # A run is left alone until its worker has exited, a moment after it has finished.
    wait_until(lambda: run["id"] in [each["run"] for each in cli_json("prune", "--days=0", data)])


@pytest.mark.slow
def test_the_command_line_needs_no_server(tmp_path):
    (tmp_path / "spec.json").write_text('{"env": "CartPole-v1", "algorithm": "dqn"}')
    [run] = cli_json("submit", tmp_path / "spec.json", data := f"--data={tmp_path}")
    states = [cli_json(command, run["id"], data)[0]["state"] for command in ("pause", "resume", "cancel")]
    assert states == ["paused", "queued", "cancelled"]
