import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Server, append_rows, wait_until, write_run
from rlboard import InvalidInput
from rlboard.spec.params import PpoParams
from rlboard.spec.run import RunSpec

SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}
JSON = {"Content-Type": "application/json"}


def test_submitted_runs_are_listed_at_once(viewer):
    response = viewer.api.post(
        "/runs", json=SPEC | {"seeds": [2, 10, 1], "tags": ["listed"], "name": "Ünï 1"}
    )
    assert response.status_code == 201
    runs = response.json()["runs"]
    assert [(run["seed"], run["state"], run["step"]) for run in runs] == [
        (n, "queued", 0) for n in (2, 10, 1)
    ]
    assert len({run["group"] for run in runs}) == 1
    assert datetime.fromisoformat(runs[0]["created_at"]).tzinfo
    assert json.loads(Path(runs[0]["path"], "config.json").read_text())["params"] == runs[0]["params"]

    page = viewer.get("/runs", tag="listed", state="queued", q="üNÏ", sort="-seed", limit=2, offset=1)
    assert ([run["seed"] for run in page["runs"]], page["total"]) == ([2, 1], 3)
    assert viewer.get("/runs", tag="listed", algorithm="' OR 1=1 --")["total"] == 0


def test_a_repeated_idempotency_key_gives_the_same_runs(viewer):
    def post(spec):
        return viewer.api.post("/runs", json=spec, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(post, [SPEC | {"seeds": [0, 1], "tags": ["once"]}] * 6))
    assert len({tuple(run["id"] for run in response.json()["runs"]) for response in responses}) == 1
    assert viewer.get("/runs", tag="once")["total"] == 2
    assert post(SPEC).status_code == 409
    assert not list((viewer.data / "runs").glob(".*"))


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (json.dumps(SPEC | {"env": "CartPol-v1"}), 422, "env: unknown environment 'CartPol-v1', the nearest"),
        (json.dumps(SPEC | {"sedes": [1]}), 422, "sedes: unknown name 'sedes', the nearest is 'seeds'"),
        (json.dumps(SPEC | {"seeds": [0, -1]}), 422, "seeds.1: should be greater than or equal to 0"),
        (json.dumps(SPEC | {"steps": math.nan}), 422, "steps: should be a finite number"),
        (json.dumps(SPEC | {"name": "\ud800"}), 422, "name"),
        ('{"algorithm": "ppo"}', 422, "env: is required"),
        ('{"env": ', 422, "body: is not valid JSON"),
        ("[]", 422, "body"),
        (json.dumps(SPEC | {"name": "x" * 2_000_000}), 413, "limit of 1 MB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_refused_spec_queues_nothing(viewer, body, status, says):
    before = viewer.get("/runs")["total"]
    response = viewer.api.post("/runs", content=body, headers=JSON)
    assert response.status_code == status
    assert says in response.json()["detail"]
    assert viewer.get("/runs")["total"] == before


def test_a_body_of_undeclared_length_is_limited_too(viewer):
    response = viewer.api.post("/runs", content=iter([b" " * 600_000] * 2), headers=JSON)
    assert (response.status_code, response.json()["detail"]) == (
        413,
        "body: is larger than the limit of 1 MB",
    )


def test_a_missing_content_type_is_named(viewer):
    assert "application/json" in viewer.api.post("/runs", content=json.dumps(SPEC)).json()["detail"]


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(st.characters()), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.slow
@settings(max_examples=200)
@given(
    st.dictionaries(st.sampled_from(list(RunSpec.model_fields)), anything, max_size=2)
    | st.fixed_dictionaries(
        {"params": st.dictionaries(st.sampled_from(list(PpoParams.model_fields)), anything)}
    )
)
def test_no_spec_gives_a_500(viewer, fields):
    assert viewer.api.post("/runs", content=json.dumps(SPEC | fields), headers=JSON).status_code in (201, 422)


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/runs/nothing", 404, "no run 'nothing'"),
        ("/runs/%2e%2e/logs", 404, "no run"),
        ("/runs/%00/metrics", 404, "no run"),
        ("/runs?limit=1001", 422, "limit"),
        ("/runs?state=done", 422, "state"),
        ("/runs?sort=stepp", 422, "the nearest is 'step'"),
        ("/runs?where=gamma", 422, "where: 'gamma' should be a name, one of"),
        ("/runs?where=gamma>high&format=csv", 422, "where: gamma > needs a number"),
        ("/curves", 422, "runs, groups or env"),
        ("/curves?runs=nothing", 404, "no run"),
        ("/leaderboard?score=best", 422, "'final'"),
        ("/leaderboard?budget=99999999999999999999999", 422, "budget"),
        ("/curves?env=E&smoothing=nan", 422, "smoothing"),
        ("/curves?groups=nothing", 404, "groups: there is no group"),
        ("/compare?a=x&b=y", 404, "a: there is no group"),
        ("/aggregate?baselines=[1", 422, "baselines: should be JSON"),
        ("/best", 422, "env: is required"),
        ("/best?env=CartPole-v1", 404, "weights"),
    ],
)
def test_a_bad_query_says_why(viewer, path, status, says):
    response = viewer.api.get(path)
    assert response.status_code == status
    assert says in response.json()["detail"]


def test_metrics_and_curves_of_a_folder_that_anybody_wrote(viewer):
    folder = write_run(viewer.data / "runs" / "mine", [1, math.nan, 3, 5])
    append_rows(folder, [{"step": 2**33, "loss": math.inf}])
    assert viewer.get("/runs/mine")["state"] == "unknown"
    assert viewer.get("/runs/mine/metrics", key=["eval_return", "loss", "absent"], after=100)["series"] == {
        "eval_return": {"step": [200, 300, 400], "value": [None, 3, 5]},
        "loss": {"step": [2**33], "value": [None]},
        "absent": {"step": [], "value": []},
    }
    [curve] = viewer.get("/curves", runs="mine", key="eval_return", points=2, smoothing=0.5)["curves"]
    expected = {
        "run": "mine",
        "step": [200, 400],
        "value": [1, 4],
        "min": [1, 3],
        "max": [1, 5],
        "smoothed": [1, 27 / 7],
    }
    assert {name: curve[name] for name in expected} == expected
    assert viewer.get("/curves", runs="mine", start=300, end=300)["curves"][0]["value"] == [3]


def test_a_watched_run_can_be_annotated_but_its_folder_is_never_changed(viewer):
    folder = write_run(viewer.watched / "theirs", [1], env="Watched")
    [run] = wait_until(lambda: viewer.client.runs(env="Watched"))
    assert viewer.api.patch(f"/runs/{run['id']}", json={"notes": "seen"}).json()["notes"] == "seen"
    assert viewer.api.delete(f"/runs/{run['id']}").status_code == 409
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "metrics.jsonl"]


def test_edits_last_and_a_run_can_be_deleted(tmp_path):
    with Server(tmp_path, "--workers=0") as server:
        kept, deleted = server.client.submit(SPEC, seeds=[0, 1])
        server.api.patch(f"/runs/{kept['id']}", json={"name": "new", "tags": ["a"]})
        server.api.patch(f"/runs/{kept['id']}", json={"notes": "line\nline"})
        server.client.delete(server.client.cancel(deleted))
    with Server(tmp_path, "--workers=0") as server:
        [run] = server.client.runs()
    assert (run["name"], run["tags"], run["notes"], run["state"]) == ("new", ["a"], "line\nline", "queued")
    assert [path.name for path in (tmp_path / "runs").iterdir()] == [kept["id"]]

    [database] = tmp_path.glob("rlboard.db*")
    database.unlink()
    with Server(tmp_path, "--workers=0") as server:
        assert "no job" in server.until(kept, state="paused")["warnings"][0]


def test_events_carry_new_points_and_state_changes(viewer):
    folder = write_run(viewer.data / "runs" / "streamed", [1])
    viewer.get("/runs/streamed")
    with viewer.api.stream("GET", "/events") as response:
        lines = response.iter_lines()

        def wait_for(name, run):
            for line in lines:
                if line == f"event: {name}" and (data := json.loads(next(lines)[6:])).get("run") == run:
                    return data
            return None

        assert wait_for("resync", None) == {}
        append_rows(folder, [{"step": 200, "eval_return": 7}])
        assert wait_for("points", "streamed")["series"] == {"eval_return": {"step": [200], "value": [7]}}
        [run] = viewer.client.submit(SPEC)
        viewer.client.cancel(run)
        assert [wait_for("state", run["id"])["state"] for _ in range(2)] == ["queued", "cancelled"]


def test_the_catalogue_gives_types_ranges_and_defaults(viewer):
    ppo = next(each for each in viewer.get("/algorithms")["algorithms"] if each["name"] == "ppo")
    assert (
        ppo["model_params"]["mlp"]["gamma"].items()
        >= {"type": "number", "minimum": 0, "maximum": 1, "default": 0.99}.items()
    )
    assert all(each["description"] for each in ppo["model_params"]["mlp"].values())
    cartpole = next(env for env in viewer.get("/envs")["envs"] if env["id"] == "CartPole-v1")
    assert (cartpole["presets"], cartpole["max_episode_steps"]) == (["dqn", "ppo", "a2c"], 500)


def test_a_folder_that_was_copied_while_it_trained_elsewhere_can_be_deleted(viewer):
    folder = write_run(viewer.data / "runs" / "copied", [1], format_version=1, versions={})
    (folder / "status.json").write_text(
        '{"state": "running", "worker": {"host": "far", "pid": 1, "started": 0}}'
    )
    assert viewer.client.run("copied")["state"] == "running"
    viewer.client.delete("copied")
    assert not folder.exists()


def test_the_client_sends_what_python_users_have(viewer):
    runs = viewer.client.submit(SPEC, seeds=range(2), params={"gamma": np.float32(0.5)})
    assert [run["params"]["gamma"] for run in runs] == [0.5, 0.5]
    for params, says in [
        ({"gamma": math.inf}, "params.gamma"),
        ({True: 1}, "params.true"),
        ({"a": ...}, "JSON"),
    ]:
        with pytest.raises(InvalidInput, match=says):
            viewer.client.submit(SPEC, params=params)


def test_conditions_choose_the_same_runs_in_every_listing(viewer):
    rates = (1e-4, 1e-3, 1e-2)
    ids = [viewer.client.submit(SPEC, tags=["where"], params={"learning_rate": n})[0]["id"] for n in rates]
    asked = {"where": ["tags=where", "learning_rate>=0.001", ""], "sort": "-learning_rate"}
    assert [run["id"] for run in viewer.client.runs(**asked)] == [ids[2], ids[1]]
    assert viewer.get("/run-ids", **asked) == {"runs": [ids[2], ids[1]]}
    lines = viewer.api.get("/runs", params=asked | {"format": "csv"}).text.splitlines()
    assert [line.partition(",")[0] for line in lines] == ["id", ids[2], ids[1]]
    fields = viewer.get("/run-fields", where=asked["where"])["fields"]
    assert {"name": "learning_rate", "kind": "parameter", "distinct": 2, "values": [0.001, 0.01]} in fields
    with pytest.raises(InvalidInput, match="where: unknown field 'gama', the nearest is 'gamma'"):
        viewer.client.runs(where="gama>0.5")


def test_a_bulk_action_does_what_it_can_and_lists_the_rest_by_cause(viewer):
    a, b, c = (run["id"] for run in viewer.client.submit(SPEC, seeds=[0, 1, 2], tags=["kept"]))
    write_run(viewer.watched / "among-ours", [1], env="Theirs")
    [theirs] = (run["id"] for run in wait_until(lambda: viewer.client.runs(env="Theirs")))

    def outcome(*order):
        answer = viewer.client.bulk(*order)
        return answer["done"], {each["cause"]: each["runs"] for each in answer["failed"]}

    viewer.api.patch(f"/runs/{c}", json={"tags": [str(n) for n in range(50)]})
    assert outcome("tag", [a, theirs, a, c], ["x", "y"]) == (
        [a, theirs],
        {"the run would have more than 50 tags": [c]},
    )
    assert outcome("untag", [a, b], "x") == ([a, b], {})
    assert [viewer.client.run(each)["tags"] for each in (a, b, theirs)] == [
        ["kept", "y"],
        ["kept"],
        ["x", "y"],
    ]
    assert outcome("cancel", [a]) == ([a], {})
    assert outcome("delete", [b, "../nothing", a, theirs, c]) == (
        [a],
        {
            "the run is queued; cancel it first": [b, c],
            "there is no such run": ["../nothing"],
            "the run is not directly in the data folder, and others are read-only": [theirs],
        },
    )
    assert [(viewer.data / "runs" / each).exists() for each in (a, b, c)] == [False, True, True]
    with pytest.raises(InvalidInput, match="tags: tag needs at least one"):
        viewer.client.bulk("tag", [b])
    assert viewer.api.post("/runs/bulk", json={"action": "delete", "runs": []}).status_code == 422
