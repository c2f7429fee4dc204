"""Projects, on every route, page and command."""

import html
import json
import re
import warnings
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import typer

import rlboard
from harness import Server, cli, cli_json, wait_until, write_run
from made_runs import make_run
from rlboard.cli.main import app
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.project_routes import WITH_PROJECT_IN_SPEC, takes_project
from rlboard.projects import project_name, with_default_project
from rlboard.spec.sweep import SweepSpec

OURS = 'R&D "é" <b>/#1'
SPEC = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}
SWEEP = {"method": "grid", "base": SPEC, "space": {"gamma": [0.9, 0.95]}}
STUDY = {"base": SPEC, "variants": {"a": {}, "b": {"params": {"gamma": 0.9}}}, "seeds": 2}

# A route or a command that takes no project has to be named here.
ABOUT_WHAT_IS_NAMED = re.compile(r"/(runs|sweeps|studies|uploads)/\{|/runs/bulk|/evaluations$")
ABOUT_THE_SERVICE = re.compile(
    r"/(projects|folders|storage$|algorithms|envs|specs/zoo|demo|code/merge|code/split|metrics|healthz)"
)
COMMANDS_ABOUT_WHAT_IS_NAMED = {
    "sync",
    *("pause", "resume", "cancel", "checkpoint", "evaluate-now", "set", "extend", "move"),
    *("evaluate", "trace", "record", "export", "convert", "spec"),
}
COMMANDS_ABOUT_THE_SERVICE = {"serve", "worker", "move-database", "folders", "projects"}


@pytest.fixture(scope="module")
def server(viewer):
    """Everything of the project `other` has the word zebra in it, or is a seed of a row of ours."""
    runs = viewer.data / "runs"
    for seed in range(3):
        for name, score in (("good", 100), ("poor", 10)):
            fields = {"name": name, "params": {"gamma": score / 1000}, "validation": score + seed}
            make_run(runs, score + seed, seed=seed, project=OURS, run_id=f"{name}-{seed}", **fields)
    theirs = {"project": "other", "tags": ["zebra"]}
    shared = {"name": "good", "params": {"gamma": 0.1}}
    make_run(runs, 500, seed=0, validation=500, run_id="zebra-0", **shared, **theirs)
    make_run(runs, 500, seed=7, run_id="zebra-7", **shared, **theirs)
    make_run(runs, 1, env="Zebra-v0", key="zebra_metric", params={"zebra": 1}, run_id="zebra-env", **theirs)
    make_run(runs, 5, steps=0, baseline=True, name="zebra rule", run_id="zebra-rule", **theirs)
    make_run(runs, 3, env="Loose-v0", run_id="loose")
    viewer.sweep = viewer.client.submit_sweep(SWEEP, name="zebra sweep", project="other")
    viewer.study = viewer.client.submit_study(STUDY, name="zebra study", project="other")
    wait_until(lambda: len(viewer.client.runs()) == 17)
    viewer.groups = [viewer.client.run(f"{name}-0")["group"] for name in ("good", "poor")]
    return viewer


def operations(server):
    schema = server.api.get(f"{server.url}/openapi.json").json()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            names = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            given = body.get("schema", {})
            model = schema["components"]["schemas"].get(given.get("$ref", "").rpartition("/")[2], given)
            fields = model.get("properties", {})
            yield method.upper(), path.removeprefix("/api/v1"), names, fields


@pytest.mark.slow
def test_every_route_takes_a_project_or_is_known_to_need_none(server):
    for method, path, names, fields in operations(server):
        is_scoped = "project" in names
        assert takes_project(method, re.sub(r"\{.*?\}", "id", path)) == is_scoped, (method, path)
        if method == "POST" and path in WITH_PROJECT_IN_SPEC:
            assert "project" in fields, path
        elif not is_scoped:
            assert ABOUT_WHAT_IS_NAMED.match(path) or ABOUT_THE_SERVICE.match(path), (method, path)


def test_no_route_shows_anything_of_another_project(server):
    a, b = server.groups
    needs = {
        "/compare": {"a": a, "b": b},
        "/code/diff": {"a": a, "b": b},
        "/best": {"env": "CartPole-v1"},
        "/sql": {"query": "SELECT id, project FROM runs UNION ALL SELECT run_id, key FROM metrics"},
    }
    for method, path, names, _ in operations(server):
        if method == "GET" and "project" in names and path != "/events" and "{" not in path:
            for form in [{}, {"format": "csv"}] if "format" in names and path != "/best" else [{}]:
                answer = server.api.get(path, params={"project": OURS, **needs.get(path, {}), **form})
                assert answer.status_code == 200, (path, answer.text)
                assert not re.search("zebra|loose", answer.text, re.IGNORECASE), path
                assert "X-Warning" not in answer.headers, path
    with pytest.raises(NotFound, match="is in the project 'other'"):
        server.client.sweep(server.sweep, project=OURS)


@pytest.mark.slow
def test_no_page_shows_another_project_and_every_link_keeps_this_one(server):
    home = server.api.get(f"{server.url}/").text
    sections = re.findall(r'<a href="(/\w*)"', home.partition("<nav")[2].partition("</nav>")[0])
    assert {"/", "/runs", "/sweeps", "/compare"} <= set(sections)
    for path in [*sections, "/evaluations", "/runs/good-0", "/submit/baseline", "/submit/study"]:
        page = server.api.get(server.url + path, params={"project": OURS})
        assert page.status_code == 200, path
        assert not re.search("zebra|loose-v0|<b>/#1", page.text, re.IGNORECASE), path
        for link in map(urlsplit, map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', page.text))):
            if not link.path.startswith("/api/v1/runs/"):
                assert parse_qs(link.query).get("project") == [OURS], (path, link)


def takes_a_project(command):
    """A group of commands, such as `plot`, may leave that to each of them."""
    inner = getattr(command, "commands", {}).values()
    has_option = any("--project" in one.opts for one in command.params)
    return has_option or (bool(inner) and all(map(takes_a_project, inner)))


@pytest.mark.slow
def test_every_command_takes_a_project_or_is_known_to_need_none(server, tmp_path):
    commands = typer.main.get_command(app).commands
    scoped = {name for name, each in commands.items() if takes_a_project(each)}
    assert commands.keys() - scoped == COMMANDS_ABOUT_WHAT_IS_NAMED | COMMANDS_ABOUT_THE_SERVICE
    done = cli("report", "-o", tmp_path / "report.html", "--project", OURS, "--data", server.data)
    assert done.returncode == 0, done.stderr
    assert "zebra" not in (tmp_path / "report.html").read_text().lower()
    act = {"train", "submit", "tune", "baseline", "rescore", "download", "sql", "prune"}
    for name in scoped - act - {"report", "plot"}:
        printed = cli_json(name, "--project", OURS, "--data", server.data)
        assert "zebra" not in json.dumps(printed).lower(), name


def test_a_board_counts_one_project_or_says_that_it_mixes_them(server):
    board = server.client.leaderboard("CartPole-v1", project=OURS)
    assert [(row["label"], row["n"], row["score"]) for row in board["rows"]] == [
        ("good", 3, 101),
        ("poor", 3, 11),
    ]
    assert board["warnings"] == []
    mixed = server.client.leaderboard("CartPole-v1")
    # Seed 0 counts once, and its newer run stands for it.
    assert (mixed["rows"][0]["seed_scores"], mixed["rows"][0]["projects"]) == (
        [101, 102, 500, 500],
        [OURS, "other"],
    )
    assert mixed["warnings"][:2] == [
        f"This mixes runs of the projects '{OURS}' and 'other'. Choose a project to keep them apart.",
        "Runs of different projects count as seeds of good.",
    ]
    assert "mixes runs" in server.client.compare(*server.groups)["warnings"][0]
    assert server.client.leaderboard("Loose-v0")["warnings"] == []
    curves = server.api.get("/curves", params={"env": "CartPole-v1", "by": "config"})
    assert "count as seeds of good" in curves.headers["X-Warning"]


def test_the_best_weights_are_the_projects_or_come_with_a_warning(server, tmp_path):
    with rlboard.Client(server.url, project=OURS) as client:
        assert client.download(env="CartPole-v1", path=tmp_path / "a").read_text() == "good-2 1000"
        assert len(client.runs()) == 6
        assert [run["id"] for run in client.runs(project="-")] == ["loose"]
        assert client.run("zebra-0")["project"] == "other"
    with pytest.warns(UserWarning, match="from a run in the project 'other'") as caught:
        assert server.client.download(env="CartPole-v1", path=tmp_path / "b").read_text() == "zebra-0 1000"
    assert caught[0].filename == __file__


def test_projects_are_listed_with_their_counts(server):
    listed = server.get("/projects")
    counts = [
        (one["name"], one["runs"], one["queued"], one["sweeps"], one["studies"]) for one in listed["projects"]
    ]
    assert counts == [("other", 10, 6, 1, 1), (OURS, 6, 0, 0, 0)]
    assert listed["runs_without_project"] == 1
    assert cli_json("projects", "--data", server.data) == listed["projects"]


def test_a_misspelt_project_gets_a_hint(server):
    hint = "unknown project 'Other', the nearest is 'other'"
    answer = server.api.get("/runs", params={"project": "Other"})
    assert answer.json()["runs"] == []
    assert hint in answer.json()["warnings"][0]
    assert hint in unquote(answer.headers["X-Warning"])
    assert hint in server.api.get("/best", params={"project": "Other", "env": "CartPole-v1"}).json()["detail"]
    assert hint in html.unescape(server.api.get(f"{server.url}/runs?project=Other").text)
    for command in ("list", "sweeps"):
        assert hint in cli(command, "--project=Other", "--data", server.data).stderr


def test_names_are_tidied_or_refused(monkeypatch):
    given = [" two \t words\n", "e\u0301", "", " - ", None]
    assert list(map(project_name, given)) == ["two words", "é", None, None, None]
    for name in ("x" * 101, "a\0", "\ud800"):
        with pytest.raises(InvalidInput, match="project"):
            SweepSpec.parse(SWEEP | {"project": name})
    with pytest.raises(InvalidInput, match=r"is 'a', but base\.project is 'b'"):
        SweepSpec.parse(SWEEP | {"project": "a", "base": SPEC | {"project": "b"}})
    monkeypatch.setenv("RLBOARD_PROJECT", "usual")
    assert with_default_project({}) == {"project": "usual"}
    assert with_default_project({}, "own") == {"project": "own"}
    assert with_default_project({"base": {"project": None}}) == {"base": {"project": None}}


@pytest.mark.slow
def test_a_move_keeps_the_group_and_outlives_the_database(tmp_path):
    data = tmp_path / "data"
    with rlboard.start_run("Own", "ppo", params={"project": "a parameter"}, project=" a ", data=data) as run:
        run.log(1, {"eval_return": 1})
    for name in ("moved", "out"):
        make_run(data / "runs", 1, project="a", run_id=name)
    with Server(data, "--workers=0") as server:
        client, group = server.client, server.client.run("moved")["group"]
        assert len(client.runs(project="a")) == 3
        assert client.move("moved", "b") == {"done": ["moved"], "failed": []}
        assert server.api.patch("/runs/out", json={"project": None}).json()["project"] is None
        assert server.api.patch("/runs/moved", json={"notes": "x"}).json()["project"] == "b"
        assert [run["params"] for run in client.runs(project="a")] == [{"project": "a parameter"}]
        assert [run["group"] for run in client.runs(project="b")] == [group]
        assert 'name="project"' in (form := server.api.get(f"{server.url}/submit?from=moved").text)
        assert '"project": "b"' in form
        [baseline] = client.baseline(policy="random", like="moved")
        assert baseline["project"] == "b"
    for path in data.glob("rlboard.db*"):
        path.unlink()
    found = {run["id"]: run["project"] for run in cli_json("list", "--data", data)}
    assert (found["moved"], found["out"]) == ("b", None)
    assert cli_json("move", "out", "--to=c", "--data", data)[0]["project"] == "c"


@pytest.mark.slow
def test_the_runs_of_a_sweep_or_a_study_move_together(empty_server):
    client = empty_server.client
    sweep, study = client.submit_sweep(SWEEP, project="a"), client.submit_study(STUDY, project="a")
    first = sweep["runs"][0]
    cause = f"the runs of the sweep {sweep['id']} stay together; move the whole sweep"
    assert client.move(first, "b") == {"done": [], "failed": [{"cause": cause, "runs": [first]}]}
    assert empty_server.api.patch(f"/runs/{study['runs'][0]}", json={"project": "b"}).status_code == 409
    assert client.move(first, "b", whole=True)["done"] == sweep["runs"]
    assert [found["id"] for found in client.sweeps("b")] == [sweep["id"]]
    assert client.move(sweep["runs"], "c")["failed"] == []
    assert client.move_sweep(sweep, None)["project"] is None
    assert client.move_study(study, "d")["project"] == "d"
    assert [(found["name"], found["runs"]) for found in client.projects()] == [("d", 4)]
    with pytest.raises(NotFound):
        client.move_study("gone", "d")


@pytest.mark.slow
def test_a_watched_folder_is_put_in_a_project_with_its_later_runs(tmp_path):
    watched = tmp_path / "logs"
    for name in ("old/one", "old/two", "new/one"):
        write_run(watched / name, [1], env="E", name=name, project="theirs")
    with Server(tmp_path / "data", "--workers=0", "--watch", watched) as server:
        client = server.client

        def projects():
            return {run["name"]: run["project"] for run in client.runs()}

        groups = {run["id"]: run["group"] for run in client.runs()}
        assert set(projects().values()) == {None}
        assert len(client.runs(where="params.project=theirs")) == 3
        assert client.move_folder(watched, "all")["project"] == "all"
        client.move_folder(watched / "old", "old")
        client.move(client.runs(q="old/two"), None)
        assert projects() == {"old/one": "old", "old/two": None, "new/one": "all"}
        assert {run["id"]: run["group"] for run in client.runs()} == groups
        write_run(watched / "old" / "three", [1], env="E", name="later")
        wait_until(lambda: projects().get("later") == "old")
        client.move_folder(watched / "old", None)
        assert projects()["later"] == "all"
        with pytest.raises(InvalidInput, match="data folder"):
            client.move_folder(server.data / "runs", "a")


def test_events_of_other_projects_are_left_out(empty_server):
    client, runs = empty_server.client, empty_server.data / "runs"
    for name in ("ours", "theirs"):
        make_run(runs, 1, project=name, run_id=name)
    wait_until(lambda: len(client.runs()) == 2)
    with empty_server.api.stream("GET", "/events", params={"project": "ours"}) as stream:
        lines = (line for line in stream.iter_lines() if line.startswith(("event", "data")))
        assert [next(lines), next(lines)] == ["event: resync", "data: {}"]
        client.bulk("tag", ["theirs"], "x")
        client.move("ours", "theirs")
        assert [next(lines), next(lines)] == ["event: removed", 'data: {"run":"ours","env":"CartPole-v1"}']


@pytest.mark.slow
def test_all_that_follows_from_a_run_stays_in_its_project(service):
    with rlboard.Client(service.url, project="kept") as client:
        [parent] = client.wait(client.submit(SPEC, steps=512, evaluation={"test_episodes": 2}))
    client = service.client
    children = client.submit(SPEC, steps=512, init_from=parent["id"])
    [apart] = client.wait(client.submit(SPEC, steps=512, init_from=parent["id"], project=None))
    assert (children[0]["project"], apart["project"]) == ("kept", None)
    client.wait(children)
    fresh = client.confirm("CartPole-v1", top=1, seeds=2, project="kept")
    assert {run["project"] for run in client.wait(fresh)} == {"kept"}
    # One name stands for another task in each project.
    with warnings.catch_warnings(action="ignore"):
        client.move(apart, "apart")
        client.wait_rescore(client.rescore(parent, "short", episodes=1), "short")
        client.wait_rescore(client.rescore(apart, "short", episodes=2), "short")
        with pytest.raises(WrongState, match="another task"):
            client.rescore([parent, apart], "short", episodes=1)
    with pytest.raises(InvalidInput, match="project: is required"):
        client.delete_evaluation("short", "CartPole-v1")
    client.delete_evaluation("short", project="apart")
    assert [found["task"]["episodes"] for found in client.evaluations(project="kept")] == [1]
    client.delete_evaluation("short", project="kept")
    assert client.wait(client.extend(parent, 256))["project"] == "kept"

    spec = STUDY | {"base": SPEC | {"steps": 256}, "seeds": {"batch": 3, "max": 6}, "manual": True}
    study = client.wait_study(client.submit_study(spec, project="before"))
    client.move_study(study, "after")
    later = client.wait_study(client.next_look(study))
    assert [run["project"] for run in client.runs(study=later["id"])] == ["after"] * 12
    # The service is shared, and other tests' boards should not mix projects.
    client.delete_study(study)
    client.move([run for name in ("kept", "apart") for run in client.runs(project=name)], None, whole=True)
