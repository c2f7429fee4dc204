"""Every way in refuses a module or a path that the owner has not allowed."""

import json
import sys
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import ROOT, cli, new_folder
from rlboard import record_policy
from rlboard.env_factory.inspection import inspect_env
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.config import read_run_config
from rlboard.rundir.grants import check_allowed, grant
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import record_end
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import OWNER, UNTRUSTED, TrustPolicy

SPEC = {"env": "CartPole-v1", "algorithm": "a2c", "steps": 10}
PATH = {"level": "/no/such/file"}
TASKS = {
    "env": {"env": "absent:Env"},
    "env_kwargs.level": {"env_kwargs": PATH},
    "wrappers.0.name": {"wrappers": [{"name": "absent:Wrapper", "kwargs": {}}]},
    "evaluation.opponent": {"evaluation": {"opponent": "absent:rule"}},
    "evaluation.test_env_kwargs.level": {"evaluation": {"test_env_kwargs": PATH}},
    "evaluation.test_options.0.level": {"evaluation": {"test_options": [PATH]}},
}


def assert_not_allowed(answer, field):
    assert field in answer.text
    assert "rlboard --import" in answer.text or "rlboard --allow-path" in answer.text, answer.text


@pytest.mark.slow
def test_no_request_may_name_them(empty_server):
    post = empty_server.api.post
    sweep = {"method": "grid", "space": {"gamma": {"choice": [0.9]}}}
    for field, task in TASKS.items():
        assert_not_allowed(post("/runs", json=SPEC | task), field)
        assert_not_allowed(post(f"{empty_server.url}/submit/problems/runs", json=SPEC | task), field)
        assert_not_allowed(post("/sweeps", json=sweep | {"base": SPEC | task}), field)
        assert_not_allowed(post("/baselines", json={"env": "CartPole-v1", "policy": "random"} | task), field)
    swept = {"base": SPEC, "space": {"env_kwargs.level": {"choice": [PATH["level"]]}}}
    assert_not_allowed(post("/sweeps", json=sweep | swept), "env_kwargs.level")
    assert_not_allowed(post("/runs", json=SPEC | {"init_from": "/no/such.safetensors"}), "init_from")
    assert_not_allowed(post("/baselines", json={"env": "CartPole-v1", "policy": "absent:rule"}), "policy")
    assert empty_server.client.runs() == []


@pytest.mark.parametrize(
    "forged", [*list(TASKS.values())[:3], {"opponent": "absent:rule"}], ids=lambda forged: next(iter(forged))
)
def test_no_weights_file_may_name_them(tmp_path, forged):
    [stored] = (ROOT / "tests/formats/wrappers5").glob("runs/*/checkpoints/best.safetensors")
    with safe_open(stored, "numpy") as file:
        metadata = json.loads(file.metadata()["rlboard"]) | forged
    path = tmp_path / "forged.safetensors"
    save_file(load_file(stored), path, {"rlboard": json.dumps(metadata)})
    assert "give rlboard --" in " ".join(cli("evaluate", path).stderr.split())
    with pytest.raises(RlboardError, match="give rlboard --"):
        record_policy(path, tmp_path / "policy.gif")


def test_the_test_options_of_a_run_from_elsewhere_need_a_grant(tmp_path):
    data = DataFolder(tmp_path)
    plain, naming = (
        read_run_config(new_folder(tmp_path, SPEC | {"evaluation": {"test_options": [options]}}))
        for options in ({"low": 0}, PATH)
    )
    check_allowed(data, plain)
    grant(data, plain)
    with pytest.raises(RlboardError, match=r"was not submitted to .*test_options\.0\.level"):
        check_allowed(data, naming)
    grant(data, naming)
    check_allowed(data, naming)


@pytest.mark.slow
def test_neither_resuming_nor_a_baseline_grants_them(empty_server):
    field = "evaluation.test_options.0.level"
    folder, post = new_folder(empty_server.data, SPEC | TASKS[field]), empty_server.api.post
    record_end(folder, "failed", "it was copied in")
    like = {"policy": "random", "like": folder.name}
    assert_not_allowed(post(f"/runs/{folder.name}/resume"), field)
    assert_not_allowed(post("/baselines", json=like), field)
    grant(DataFolder(empty_server.data), read_run_config(folder))
    assert post(f"/runs/{folder.name}/resume").is_success
    assert post("/baselines", json=like).is_success


def test_an_error_does_not_quote_a_folder_that_is_not_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("closed").mkdir()
    Path("closed/prices").write_text("planted")
    Path("folder_reader.py").write_text(
        "from pathlib import Path\ndef make(source):\n    return float(Path(source, 'prices').read_text())\n"
    )
    env = EnvSpec("folder_reader:make", {"source": "closed"})
    with pytest.raises(InvalidInput, match=r"env_kwargs\.source: .*--allow-path") as refusal:
        inspect_env(env, TrustPolicy.allowing(["folder_reader"]))
    assert "planted" not in str(refusal.value)
    with pytest.raises(InvalidInput, match="planted"):
        inspect_env(env, TrustPolicy.allowing(["folder_reader"], ["closed"]))
    # The data folder is refused before anything is made.
    with pytest.raises(InvalidInput, match=r"env_kwargs\.source"):
        TrustPolicy.allowing(["folder_reader"], ["."], Path("closed")).check(env)
    del sys.modules["folder_reader"]


def test_stacks_of_stacks_count_together():
    def stacked(*sizes):
        wrappers = [{"name": "FrameStackObservation", "kwargs": {"stack_size": size}} for size in sizes]
        return EnvSpec("CartPole-v1", {}, wrappers)

    UNTRUSTED.check(stacked(32, 32))
    OWNER.check(stacked(32, 33))
    with pytest.raises(InvalidInput, match=r"wrappers\.1\.kwargs\.stack_size: makes 1,056 frames"):
        UNTRUSTED.check(stacked(32, 33))
