"""A real Ray cluster of two nodes. The tests share it, and the last takes it apart."""

import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from clusters import ADDRESS, Cluster, NoNamespace, loopback_only
from harness import (
    ENDLESS,
    QUICK,
    TOY_ENVS,
    ServerProcess,
    cli,
    is_alive,
    read_rows,
    rows_without_times,
    train_here,
    wait_until,
    weights_of,
)
from rlboard.rundir.checkpoints import state_steps
from studies_at_work import STUDY, outcome_of

pytestmark = pytest.mark.slow

SWEEP = {
    "method": "pb2",
    "base": QUICK | {"env": "Fingerprint-v0"},
    "space": {"learning_rate": {"log_uniform": [1e-4, 1e-1]}, "n_epochs": [1, 2, 4]},
    "interval": 200,
    "selection": "truncation",
}
# Two looks are enough, since each run on Ray imports torch anew.
SHORT_STUDY = STUDY | {
    "variants": {name: STUDY["variants"][name] for name in ("quick", "twin")},
    "seeds": {"batch": 2, "max": 4},
}
ON_RAY = ("--executor=ray", f"--ray-address={ADDRESS}", f"--import={TOY_ENVS}")


@pytest.fixture(scope="module")
def local_sweep(service):
    sweep = service.client.wait_sweep(service.client.submit_sweep(SWEEP))
    return sweep["lineage"], [weights_of(service.data / "runs" / run) for run in sweep["runs"]]


@pytest.fixture(scope="module")
def local_study(service):
    return outcome_of(service.data, service.client.wait_study(service.client.submit_study(SHORT_STUDY))["id"])


@pytest.fixture(scope="module")
def variables(local_sweep, local_study):
    """After whatever is to be on the usual network."""
    with ExitStack() as stack:
        try:
            yield stack.enter_context(loopback_only())
        except NoNamespace as error:
            pytest.skip(f"Ray contacts outside addresses, and {error}")


@pytest.fixture(scope="module")
def cluster(variables, tmp_path_factory):
    with Cluster(variables) as cluster:
        cluster.unshared = tmp_path_factory.mktemp("unshared")
        cluster.add_head(cpus=1)
        cluster.add("second", num_cpus=1, num_gpus=1, blind_to=cluster.unshared)
        yield cluster


@pytest.fixture(scope="module")
def server(cluster, variables, tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("on-ray"), *ON_RAY, "--workers=2", **variables) as server:
        yield server


def test_storage_that_a_node_does_not_share_is_found_at_the_start(cluster, variables):
    result = cli("serve", "--port=0", f"--data={cluster.unshared / 'data'}", *ON_RAY[:2], **variables)
    assert result.returncode == 1
    assert "node second (127.0.0.2) does not see the data folder" in result.stderr
    assert "Traceback" not in result.stderr


def test_an_address_that_does_not_answer(variables, tmp_path):
    result = cli(
        "serve", "--port=0", f"--data={tmp_path}", "--executor=ray", "--ray-address=127.0.0.1:9", **variables
    )
    assert (result.returncode, "no Ray cluster answers at 127.0.0.1:9" in result.stderr) == (1, True)


def test_a_pb2_sweep_has_the_lineage_and_weights_that_it_has_locally(server, local_sweep):
    sweep = server.client.wait_sweep(server.client.submit_sweep(SWEEP))
    assert len(sweep["lineage"]) == 2
    assert (
        sweep["lineage"],
        [weights_of(server.data / "runs" / run) for run in sweep["runs"]],
    ) == local_sweep


def test_a_study_has_the_looks_and_weights_that_it_has_locally(server, local_study):
    study = server.client.wait_study(server.client.submit_study(SHORT_STUDY))
    assert outcome_of(server.data, study["id"]) == local_study


def test_live_metrics_logs_and_control_on_both_nodes(server):
    client = server.client
    runs = {run["node"]: run for run in (server.training(ENDLESS), server.training(ENDLESS))}
    assert len(runs) == 2
    run = runs.pop("second")
    assert (run["pid"], "toy_envs was imported" in client.logs(run)) == (None, True)
    client.change(run, gamma=0.5)
    wait_until(lambda: client.run(run)["events"][0]["step"])
    client.pause(run)
    paused = server.until(run, state="paused")
    client.resume(run)
    assert server.further(run, paused["step"])["warnings"] == []
    assert not Path(run["path"], "attempts").exists()
    ended = client.wait([client.cancel(each) for each in (run, *runs.values())])
    assert [(each["state"], bool(each["best"])) for each in ended] == [("cancelled", True)] * 2


def test_more_env_processes_than_a_node_has_cpus_still_train(server, tmp_path):
    spec = QUICK | {"params": QUICK["params"] | {"n_envs": 2}}
    [run] = server.client.wait(server.client.submit(spec, env_processes=2))
    assert weights_of(run["path"]) == weights_of(train_here(tmp_path, spec))


def test_tasks_ask_for_cpus_gpus_and_memory(server):
    client = server.client
    waiting = [client.submit(QUICK, resources=each)[0] for each in ({"cpus": 2}, {"memory_mb": 900_000})]
    # Ray believes in the second node's GPU, and torch does not.
    [run] = client.wait(client.submit(QUICK, device="cuda"))
    assert (run["node"], "torch finds 0 GPUs" in run["error"]) == ("second", True)
    for run, wanted in zip(waiting, ("2 CPU", "900,000 MB"), strict=True):
        assert wanted in wait_until(lambda run=run: client.run(run)["warnings"])[0]
        assert client.run(run)["state"] == "queued"
        cancelled = client.wait(client.cancel(run))
        assert (cancelled["state"], cancelled["warnings"]) == ("cancelled", [])


def test_when_a_node_dies_its_run_goes_on_on_the_other(server, cluster, tmp_path):
    spec = QUICK | {"steps": 2000, "log_every": 20}
    runs = server.client.submit(spec, seeds=[0, 1], env_kwargs={"delay": 0.002})
    [run] = [each for each in (server.further(run, 700) for run in runs) if each["node"] == "second"]
    wait_until(lambda: any(step > 0 for step in state_steps(Path(run["path"]))))
    cluster.kill("second")
    assert {each["state"] for each in server.client.wait(runs)} == {"finished"}
    run = server.client.run(run)
    [recovery] = run["events"]
    assert (run["node"] != "second", "node second" in recovery["cause"], recovery["step"] > 0) == (True,) * 3
    steps = [row["step"] for row in read_rows(run["path"])]
    assert steps == list(range(20, 2001, 20))
    undisturbed = train_here(tmp_path, spec | {"seed": run["seed"]})
    assert rows_without_times(run["path"]) == rows_without_times(undisturbed)


def test_a_cluster_of_this_machine_alone_ends_with_the_service(variables, tmp_path):
    with ServerProcess(tmp_path, "--executor=ray", "--import", TOY_ENVS, **variables) as server:
        run = server.training(ENDLESS)
        family = server.family()
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(90) == 0
    wait_until(lambda: not any(map(is_alive, family)))
    assert cli("list", f"--data={tmp_path}", "--format=csv").stdout.count("queued") == 1
    assert list(Path(run["path"]).glob("checkpoints/state/*"))
