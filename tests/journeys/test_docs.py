"""The manual's examples run as they are printed, and whatever it names exists."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import rlboard
from harness import ENVIRONMENT, QUICK, ROOT, Server, ServerProcess, cli, write_mpn_run, write_run
from manual import PAGES, anchors, examples, prose, quoted
from pixel_envs import skip_without_libraries
from rlboard.app.db.location import VARIABLE
from rlboard.cli.main import app

NOT_RUN = {
    r"make |\.ci/run|python3 -m venv|\.venv/bin/pip ": "they install from the network, or start these tests",
    r"python -m venv \.\./jax": "installs a benchmark's peer from the network",
    r"docker ": "needs Docker, and images from the network",
    r"ray |.* --executor ray": "Ray contacts outside addresses; test_ray.py runs it with no network",
    r"\[Unit\]": "needs systemd",
    r"scrape_configs:": "needs Prometheus",
    r"server \{": "test_nginx.py runs it",
    r"# pyproject.toml|# reinforce/": "test_plugin.py installs it",
}
NOT_CHECKED = {"--only", "/api/v1", "/rl", "/data"}
"""An option of a benchmark, the API's prefix, a proxy's, and a container's volume."""
PRINTED_URL = "http://127.0.0.1:8000"
NEEDS_A_PROCESS = r"[|<>&;$~*?#`\\]|\w:[a-z]|--import"
"""What a shell would act on, or a user's module. Other commands are spared the imports of a new process."""
COMMANDS = typer.main.get_command(app).commands
# As separate programs, but with one import of torch.
EACH_IN_A_FORK = """
import os, runpy, sys
from rlboard.processes.garbage_collection import long_lived_objects
with long_lived_objects():
    import gymnasium, httpx, pydantic, torch._dynamo
for path in sys.argv[1:]:
    if not os.fork():
        runpy.run_path(path, run_name="__main__")
        break
    assert os.wait()[1] == 0, path
"""


def runnable(language=None):
    """test_battery_example.py runs the worked example, whose commands depend on one another."""
    found = [each for each in examples(language) if each.page != "your-problem.md"]
    return [each for each in found if not any(re.match(why, each.text) for why in NOT_RUN)]


def every(found):
    return pytest.mark.parametrize("example", found, ids=lambda each: f"{each.page}: {each.text[:40]}")


def shell(pattern):
    return every([each for each in runnable("sh") if re.match(pattern, each.text)])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """With the files that the manual prints, and the folders that it supposes."""
    home = tmp_path_factory.mktemp("home")
    for example in runnable():
        if example.file_name:
            (home / example.file_name).write_text(example.text)
    for folder in ("logs", "ray_results", "results/sweep-1"):
        write_mpn_run(home / folder / "trial", [1, 2], model="lstm")
    (home / ".curlrc").write_text("fail-with-body\nnoproxy = *\n")
    return home


@pytest.fixture(scope="module")
def lab(home):
    """A server on which one run has finished, whose weights are in `best.safetensors`."""
    with Server(home / "rlboard-data", "--workers=1") as server:
        [server.run] = server.client.wait(server.client.submit(QUICK, env="CartPole-v1"))
        server.client.download(server.run, home / "best.safetensors")
        yield server


@pytest.fixture
def run_at_home(home, lab):
    """Afterwards it cancels whatever was left to train."""

    def run(*command, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = ENVIRONMENT | {"PATH": path, "HOME": str(home), "RLBOARD_DATA": str(lab.data)} | variables
        done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    yield run
    for left in lab.client.runs():
        if left["state"] in ("queued", "running"):
            lab.api.post(f"/runs/{left['id']}/cancel")


def test_every_example_is_of_a_kind_that_is_run_or_has_a_reason():
    others = [each for each in runnable() if each.language not in ("sh", "python", "json", "sql")]
    commands = " ".join(each.text for each in runnable("sh")).split()
    assert [each for each in others if each.file_name not in commands] == []
    assert [why for why in NOT_RUN if not any(re.match(why, each.text) for each in examples())] == []


@pytest.mark.slow
@shell(r"(?!.*rlboard (serve|move-database))")
def test_a_command_runs(example, home, lab, run_at_home, monkeypatch):
    command = example.text.replace(PRINTED_URL, lab.url).replace(".venv/bin/", "")
    program = command.split()[0]
    if program in ("curl", "rsync", "sqlite3") and not (shutil.which(program) or os.environ.get("CI")):
        pytest.skip(f"needs {program}")
    if program == "rlboard" and example.page != "README.md" and not re.search(NEEDS_A_PROCESS, command):
        monkeypatch.setenv("HOME", str(home))
        done = cli(*shlex.split(command)[1:], cwd=home, RLBOARD_DATA=str(lab.data))
        printed = done.stdout + done.stderr
        assert done.returncode == 0, printed
    else:
        printed = run_at_home("bash", "-o", "pipefail", "-c", command)
    assert "No runs were found" not in printed


@pytest.mark.slow
@shell(r".*rlboard serve")
def test_a_server_starts(example, home, tmp_path, monkeypatch):
    before, options = (shlex.split(each) for each in example.text.split("rlboard serve"))
    options = [each.replace("~", str(home)) for each in options]
    variables = dict(each.replace("...", "0123456789abcdef").split("=") for each in before)
    monkeypatch.chdir(home)
    kind = ServerProcess if "--import" in options else Server
    with kind(tmp_path, "--workers=0", *options, **variables) as server:
        assert len(server.client.runs()) == options.count("--watch")
        assert ("ShortPole-v0" in server.api.get("/envs").text) == ("my_envs" in options)


@shell(r"rlboard move-database")
def test_the_database_moves(example, postgres, run_at_home, tmp_path):
    shutil.copytree(ROOT / "tests" / "formats" / "v1", tmp_path / "data")
    command = example.text.replace("/shared/rlboard", str(tmp_path / "data"))
    assert "jobs 4" in run_at_home("bash", "-c", command, **{VARIABLE: postgres.new_database()})


@pytest.mark.slow
def test_the_python_examples_run(lab, home, run_at_home, tmp_path):
    found = {tmp_path / f"{each.page}-{n}.py": each.text for n, each in enumerate(runnable("python"))}
    for path, text in found.items():
        path.write_text(text.replace(PRINTED_URL, lab.url))
    run_at_home(sys.executable, "-c", EACH_IN_A_FORK, *found)
    assert rlboard.load_policy(home / "winner.safetensors").env == "CartPole-v1"
    assert [run["state"] for run in lab.client.runs(tag="sb3")] == ["finished"]


@pytest.mark.slow
@every(runnable("json"))
def test_a_spec_is_accepted_and_a_refusal_reads_as_printed(example, viewer):
    body = json.loads(example.text)
    if "problems" in body:
        misspelt = {"env": "CartPole-v1", "algorithm": "ppo", "params": {"gama": 1}}
        assert viewer.api.post("/runs", json=misspelt).json() == body
        return
    if "variants" in body:
        assert viewer.client.study_cost(body)["runs"]
        return
    skip_without_libraries(body.get("base", body)["env"])
    answer = viewer.api.post("/sweeps" if "method" in body else "/runs", json=body)
    assert answer.status_code == 201, answer.text


@every(runnable("sql"))
def test_a_query_runs(example, viewer):
    write_run(viewer.data / "runs" / "a", [1, 3, 2], env="E", params={"learning_rate": 0.5})
    viewer.client.run("a")
    assert viewer.client.sql(example.text)["rows"] == [["E", 0.5, 3]]


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    for name, page in PAGES.items():
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(name)):
            target = page.parent / path if path else page
            assert target.exists(), f"{name}: {path}"
            assert not anchor or anchor in anchors(target), f"{name}: {path}#{anchor}"
    assert set(re.findall(r"^\|.*\(docs/(.*?)\)", prose("README.md"), re.M)) == PAGES.keys() - {"README.md"}


def test_the_source_files_that_the_developers_page_names_exist():
    paths = [each for each in quoted("development.md") if re.match(r"(app|trainer|src|static|tests)/", each)]
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / path).exists()] == []


def options_of(*commands):
    commands += tuple(inner for each in commands for inner in getattr(each, "commands", {}).values())
    return {"--help"} | {
        name for each in commands for option in each.params for name in (*option.opts, *option.secondary_opts)
    }


def test_the_commands_and_options_that_are_named_exist():
    said = [each for page in PAGES for each in quoted(page)] + [each.text for each in examples("sh")]
    said += [line for each in examples("ini") for line in each.text.splitlines()]
    for text in said:
        named = set(re.findall(r"(?<!\S)--[a-z-]+", text)) - NOT_CHECKED
        if (call := re.search(r"(?:^|bin/|=\S* )rlboard ([a-z-]+)", text)) and call[1] != "--version":
            assert named <= options_of(COMMANDS[call[1]]), text
        elif text.startswith("--"):
            assert named <= options_of(*COMMANDS.values()), text


def test_the_command_lines_page_has_every_command_and_no_other():
    tables = re.findall(r"^\| command \|.*\n((?:\|.*\n)+)", prose("cli.md"), re.M)
    cells = [row.split(" | ")[0] for table in tables for row in table.splitlines()]
    listed = {name for cell in cells for name in re.findall(r"`([a-z-]+)[^`]*`", cell)}
    assert listed | {"train", "submit"} == set(COMMANDS)


def test_the_variables_that_are_named_are_read():
    folders = [ROOT / each for each in ("app", "trainer", "src")]
    source = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    # test_nginx.py checks the limits, whose names are put together.
    named = {each for page in PAGES.values() for each in re.findall(r"RLBOARD_(?!MAX)\w+", page.read_text())}
    assert {name for name in named if f'"{name}"' not in source} == set()


@pytest.mark.slow
def test_the_routes_that_are_named_exist(viewer):
    routes = [
        (
            method.upper(),
            re.sub(r"\{.*?\}", "{}", path),
            [each["name"] for each in about.get("parameters", ())],
        )
        for path, methods in viewer.get(f"{viewer.url}/openapi.json")["paths"].items()
        for method, about in methods.items()
    ]

    def exists(method, path, query):
        """With no method it may be a page, or the end of a route, as in "`POST /x/pause`, `/resume`"."""
        path, names = re.sub(r"\{.*?\}", "{}", path), set(re.findall(r"(\w+)=", query))
        for verb, whole, parameters in routes:
            fits = whole in (path, f"/api/v1{path}") and verb == method if method else whole.endswith(path)
            if fits and names <= set(parameters):
                return True
        with viewer.api.stream("GET", viewer.url + path) as answer:
            return not method and answer.status_code != 404

    said = {each for page in PAGES for each in quoted(page)} - NOT_CHECKED
    named = [found for each in said if (found := re.fullmatch(r"(?:([A-Z]+) )?(/[^\s?]+)(\S*)", each))]
    assert len(named) > 40
    assert [each[0] for each in named if not exists(*each.groups())] == []
