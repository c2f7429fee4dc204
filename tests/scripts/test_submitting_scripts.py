"""A script as an algorithm of a server with no workers. The tests end its runs by hand."""

import signal
from contextlib import closing

import pytest
from sqlalchemy import update

from harness import Server, append_rows
from made_runs import set_state
from rlboard.app.db import tables
from rlboard.app.script_worker.worker import _Attempt
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.studies import StudyService
from rlboard.app.services.submitting.repeats import repeat_configs
from rlboard.app.services.submitting.submit import submit_runs
from rlboard.app.services.sweeps.sweeps import SweepService
from rlboard.app.services.workspace import Workspace
from rlboard.errors import WrongState
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import Lease
from rlboard.scripts.declarations import read_scripts
from rlboard.spec.run import RunSpec
from rlboard.spec.sweep import SweepSpec

DECLARED = """
[mine]
command = ["python", "train.py", "{env}", "{seed}", "{steps}", "--lr", "{lr}"]
params = {lr = 0.1}
[other]
command = ["python", "train.py", "{seed}", "{steps}"]
[unseeded]
command = ["python", "train.py"]
"""
BASE = {"env": "my maze", "algorithm": "mine", "steps": 100}
STUDY = {"base": BASE, "variants": {"a": {}, "b": {"params": {"lr": 0.5}}}, "seeds": 2}


def declare(folder):
    (folder / "train.py").write_text("RATE = 1\n")
    (folder / "scripts.toml").write_text(DECLARED)
    return folder / "scripts.toml"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("scripts")
    with Server(home / "data", "--workers=0", "--scripts", declare(home)) as server:
        yield server


@pytest.fixture
def workspace(tmp_path):
    data = DataFolder(tmp_path / "data")
    data.runs.mkdir(parents=True)
    with closing(Workspace(data, scripts=read_scripts(declare(tmp_path)))) as workspace:
        workspace.index.scan()
        yield workspace


def move(workspace, run_id, state, **metrics):
    if metrics:
        append_rows(workspace.data.runs / run_id, [{"step": 100, **metrics}])
    set_state(workspace.data.runs / run_id, state)
    with workspace.database.begin() as connection:
        connection.execute(update(tables.jobs).where(tables.jobs.c.run_id == run_id).values(state=state))


def refused(response):
    assert response.status_code in (409, 422), response.text
    return response.text


def test_a_script_is_listed_queued_and_refuses_commands_by_name(server):
    listed = next(one for one in server.get("/algorithms")["algorithms"] if one["name"] == "mine")
    assert listed["script"]["params"] == {"lr": {"type": "number", "default": 0.1}}
    assert "train.py" not in str(listed)
    first, second = server.client.submit(BASE | {"seeds": [0, 1]})
    assert (first["source"], first["params"], first["group"]) == ("script", {"lr": 0.1}, second["group"])
    path = f"/runs/{first['id']}"
    for command in ("pause", "checkpoint", "evaluate"):
        assert f"takes no {command} command" in refused(server.api.post(f"{path}/{command}"))
    assert "is a script" in refused(server.api.post(f"{path}/extend", json={"steps": 5}))
    assert "is a script" in refused(server.api.patch(path, json={"params": {"lr": 0.2}}))
    (server.data / "runs" / first["id"] / "output").mkdir()
    (server.data / "runs" / first["id"] / "output" / "model.pt").write_bytes(b"weights")
    page = server.api.get(f"{server.url}{path}").text
    assert ">output/model.pt</a>" in page
    assert "Run again with changes" in page
    assert 'data-key="pause"' not in page
    assert server.client.cancel(first["id"])["state"] == "cancelled"


def test_requests_that_a_script_cannot_serve_queue_nothing(server):
    before, space = len(server.client.runs()), {"lr": {"uniform": [0.1, 1]}}
    unseeded = {"env": "maze", "algorithm": "unseeded"}
    for path, body, cause in [
        ("/runs", BASE | {"env": "os:Env"}, "import a module"),
        ("/runs", BASE | {"algorithm": "mien"}, "the nearest is 'mine'"),
        ("/runs", unseeded | {"seeds": [1, 2]}, "seeds: cannot be several"),
        ("/sweeps", {"method": "grid", "base": unseeded, "space": {"steps": [1, 2]}}, "space.steps"),
        ("/sweeps", {"method": "pbt", "base": BASE, "space": space}, "pbt cannot go with the script"),
        ("/sweeps", {"method": "tpe", "base": BASE, "space": space, "prune": True}, "prune"),
        ("/sweeps", {"method": "tpe", "base": BASE}, "no default space"),
        ("/sweeps", {"method": "grid", "base": BASE, "space": {"lr": ["--x"]}}, "space.lr"),
        ("/studies", STUDY | {"score": "test"}, "cannot test"),
        ("/studies", STUDY | {"variants": {"a": {}, "b": {"baseline": "random"}}}, "a script"),
        ("/studies", {"base": unseeded, "variants": {"a": {}, "b": {"algorithm": "mine"}}}, "no {seed}"),
    ]:
        assert cause in refused(server.api.post(path, json=body))
    assert len(server.client.runs()) == before


def judged(workspace, spec, **logged):
    """A study, after each variant's two runs have logged these metrics, the second with 0.1 more."""
    studies = StudyService(workspace, RunService(workspace))
    study = studies.submit(spec)
    for variant in study.results["my maze"].variants:
        for nth, seed in enumerate(variant.seeds):
            metrics = {key: value + nth / 10 for key, value in logged[variant.name].items()}
            move(workspace, seed.run, "finished", **metrics)
    studies.experiments.advance(study.id)
    study = studies.get(study.id)
    return study.verdicts["my maze"], study.results["my maze"]


def test_a_study_is_judged_on_the_return_that_all_its_runs_logged(workspace):
    both = {"eval_return": 50, "train_return": 1}
    verdict, result = judged(workspace, STUDY, a=both, b={"train_return": 9})
    assert (verdict.winner, result.metric) == ("b", "train_return")
    assert [variant.mean for variant in result.variants] == pytest.approx([1.05, 9.05])
    verdict, result = judged(workspace, STUDY, a=both, b={"eval_return": 9})
    assert (verdict.winner, result.metric) == ("a", "eval_return")


def test_a_script_that_lacks_the_metric_does_not_lose_by_that(workspace):
    spec = STUDY | {"variants": {"a": {}, "b": {"algorithm": "other"}}, "rank_by": "eval_return"}
    verdict, result = judged(workspace, spec, a={"eval_return": 1}, b={"train_return": 9})
    assert verdict.outcome == "undecided"
    assert "the runs of b finished with no eval_return" in verdict.text
    assert any("measures its own returns" in warning for warning in result.warnings)


def test_a_tuning_goes_on_to_its_study_and_pausing_spares_running_scripts(workspace):
    sweeps = SweepService(workspace, RunService(workspace))
    spec = {"method": "tpe", "base": BASE, "space": {"lr": [0.2, 0.3]}, "study": {"top": 1, "seeds": 2}}
    sweep = sweeps.submit(SweepSpec.parse(spec))
    move(workspace, sweep.runs[0], "running")
    paused = sweeps.pause(sweep.id)
    assert [member.state for member in paused.members] == ["running", "paused"]
    assert paused.warnings[0].startswith("A script cannot be paused, so 1 run will go on")
    for member in sweeps.resume(sweep.id).members:
        move(workspace, member.run, "finished", train_return=member.params["lr"])
    sweeps.experiments.advance(sweep.id)
    studies, study_id = StudyService(workspace, sweeps.runs), sweeps.get(sweep.id).study
    studies.experiments.advance(study_id)
    study = studies.get(study_id)
    assert sorted(workspace.current_run(run).params["lr"] for run in study.runs) == [0.1, 0.1, 0.3, 0.3]


def test_an_edited_script_is_another_configuration(workspace, tmp_path):
    [before] = submit_runs(workspace, RunSpec.parse(BASE))
    [again] = repeat_configs(workspace, before, before.group, [7], None)
    assert (again.seed, again.steps, again.script, again.confirms) == (7, 100, True, before.group)
    (tmp_path / "train.py").write_text("RATE = 2\n")
    assert submit_runs(workspace, RunSpec.parse(BASE))[0].group != before.group
    with pytest.raises(WrongState, match="has changed"):
        repeat_configs(workspace, before, before.group, [7], None)


def test_steps_and_one_seed_that_a_command_lacks_are_warned_of_and_split_no_group(workspace):
    spec = {"env": "maze", "algorithm": "unseeded"}
    [plain] = submit_runs(workspace, RunSpec.parse(spec))
    [asked] = submit_runs(workspace, RunSpec.parse(spec | {"seeds": [3], "steps": 500}))
    assert (asked.group, asked.steps, asked.seed, plain.warnings) == (plain.group, None, 3, [])
    assert asked.warnings == [
        "seed 3 was not passed on, since its script's command has no {seed}",
        "steps 500 was not passed on, since its script's command has no {steps}",
    ]


def test_editing_a_script_pauses_its_study_and_decides_nothing(workspace, tmp_path, monkeypatch):
    studies = StudyService(workspace, RunService(workspace))
    study = studies.submit(STUDY)
    first, second = study.results["my maze"].variants
    for seed in first.seeds:
        move(workspace, seed.run, "finished", train_return=1)
    (tmp_path / "train.py").write_text("RATE = 2\n")
    # The attempts are made in this process, with no supervisor to grant a lease or to end the job.
    monkeypatch.setattr(Lease, "wait_until_granted", Lease.take)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    for seed in second.seeds:
        _Attempt(workspace.data.runs / seed.run, workspace.scripts["mine"], 0, echo=None).run()
    with workspace.database.begin() as connection:
        connection.execute(update(tables.jobs).where(tables.jobs.c.state == "queued").values(state="paused"))
    studies.experiments.advance(study.id)
    study = studies.get(study.id)
    assert (study.state, study.verdicts["my maze"].outcome) == ("paused", "continue")
    assert "2 paused runs: train.py of the script mine has changed" in study.results["my maze"].warnings[0]
    studies.experiments.resume(study.id)
    assert [workspace.current_run(seed.run).state for seed in second.seeds] == ["queued", "queued"]
