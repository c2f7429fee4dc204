import json

import pytest

from foreign import jsonl, write_files
from harness import Server, wait_until, write_run
from odd_tables import HEADERLESS, SWEEP, SWEEP_KEYS
from rlboard import Client
from rlboard.errors import InvalidInput, NotAllowed, NotFound


@pytest.fixture
def watched(tmp_path):
    return write_files(tmp_path / "watched", {"sweep/outcome.csv": SWEEP, **HEADERLESS, ".git/HEAD": ""})


@pytest.fixture
def server(tmp_path, watched):
    with Server(tmp_path / "data", "--workers=0", "--watch", watched) as server:
        yield server


def as_previewed(runs):
    return sorted((run["name"], run["env"], run["seed"], run["params"], run["step"]) for run in runs)


def test_a_preview_keeps_nothing_and_shows_the_runs_that_the_choice_then_gives(server, watched):
    client, path = server.client, watched / "sweep" / "outcome.csv"
    skipped = client.folders()[1]["skipped"]
    assert [each["routine"] for each in skipped] == [False] * 4 + [True]
    assert str(path) in [each["table"] for each in skipped]
    table = client.table(path)
    assert table["columns"] == ["world", "shape", "rate", "draw", "tick", "gain"]
    assert (table["rows"][0], table["runs"]) == (["Maze", "wide", "0.1", "0", "100", "104"], [])
    assert "none of its columns" in table["reason"]

    table = client.table(path, **SWEEP_KEYS)
    assert [run["configuration"] for run in table["runs"]] == [1, 1, 2, 2, 3, 3, 4, 4]
    assert (table["runs"][1]["points"], table["runs"][1]["final_return"], table["partial"]) == (3, 305, False)
    assert client.runs() == client.key_choices() == []

    answer = client.choose_keys(path, **SWEEP_KEYS)
    assert (answer["runs"], answer["seed_key"], answer["skipped"]) == (8, "draw", [])
    assert as_previewed(client.runs()) == as_previewed(table["runs"])
    assert [row["n"] for row in client.leaderboard("Maze")["rows"]] == [2, 2]


def test_a_choice_for_a_folder_lasts_gives_way_to_a_nearer_one_and_is_forgotten(tmp_path, watched):
    folder, options = watched / "plain", ("--workers=0", "--watch", watched)
    with Server(tmp_path / "data", *options) as server:
        server.client.choose_keys(f"{folder}/", step_key="1", return_key="2", seed_key="file")
        server.client.choose_keys(folder, env_name="Pole")
        server.client.choose_keys(folder / "try5.csv", env_name="Maze", step_key="row")
    with Server(tmp_path / "data", *options) as server:
        client = server.client
        assert [(run["seed"], run["env"], run["step_key"]) for run in client.runs(sort="seed")] == [
            (3, "Pole", "1"),
            (4, "Pole", "1"),
            (5, "Maze", "row"),
        ]
        assert [each["scope"] for each in client.key_choices()] == [str(folder), str(folder / "try5.csv")]
        client.choose_keys(folder / "try5.csv", env_name="", step_key="")
        assert [run["env"] for run in client.runs()] == ["Pole"] * 3
        client.forget_keys(folder)
        assert client.runs() == client.key_choices() == []
        with pytest.raises(NotFound, match="no choice is kept"):
            client.forget_keys(folder)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"seed_key": "seed"}, "no column 'seed'; the columns are world, shape, rate, draw, tick, gain"),
        ({"config_key": "shape, size"}, "config_key: there is no column 'size'"),
        ({"step_key": "world"}, "holds no numbers; those that do are rate, draw, tick, gain"),
        ({"return_key": "file"}, "return_key: there is no column"),
        ({"step_key": "tick", "seed_key": "Tick"}, "seed_key: 'Tick' is already the step"),
    ],
)
def test_a_choice_that_fits_no_column_is_refused(viewer, keys, says):
    path = write_files(viewer.watched, {"outcome.csv": SWEEP}) / "outcome.csv"
    for ask in (viewer.client.table, viewer.client.choose_keys):
        with pytest.raises(InvalidInput, match=says):
            ask(path, **keys)
    assert viewer.client.key_choices() == []


def test_only_tables_and_folders_inside_the_watched_ones_are_taken(server, watched, tmp_path):
    outside = write_files(tmp_path / "watched-not", {"outcome.csv": SWEEP})
    (watched / "linked").symlink_to(outside)
    (watched / "link.csv").symlink_to(outside / "outcome.csv")
    write_files(watched, {"notes.md": "private", ".git/outcome.csv": SWEEP})
    wait_until(lambda: "link.csv" in str(server.client.folders()))
    inside = ["../watched-not", "../watched-not/outcome.csv", "linked", "linked/outcome.csv", "link.csv"]
    inside += ["notes.md", ".git/outcome.csv", "absent.csv", "a\0b"]
    for path in (outside, tmp_path, "sweep/outcome.csv", "", *(f"{watched}/{name}" for name in inside)):
        for ask in (server.client.table, server.client.choose_keys):
            with pytest.raises(NotFound):
                ask(path, step_key="tick")
    assert server.client.key_choices() == []


def test_a_token_that_only_reads_may_preview_and_no_more(tmp_path, watched):
    tokens = {"RLBOARD_TOKEN": "f" * 20, "RLBOARD_READ_TOKEN": "r" * 20}
    path = watched / "sweep" / "outcome.csv"
    with (
        Server(tmp_path / "data", "--workers=0", "--watch", watched, **tokens) as server,
        Client(server.url, token="r" * 20) as reader,
    ):
        server.client.choose_keys(path, step_key="tick")
        before = server.client.key_choices()
        assert reader.table(path, **SWEEP_KEYS)["total"] == 8
        with pytest.raises(NotAllowed):
            reader.choose_keys(path, **SWEEP_KEYS)
        with pytest.raises(NotAllowed):
            reader.forget_keys(path)
        assert reader.key_choices() == before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("excel.csv", "who;tick;gain\r\na;1;0,5\r\na;2;1,5\r\n".encode("utf-16")),
        ("scores.txt", "who tick gain\na 1 0.5\na 2 1.5\n"),
        ("rows.jsonl", jsonl({"who": "a", "tick": 1, "gain": 0.5}, {"who": "a", "tick": 2, "gain": 1.5})),
        ("results.json", jsonl({"who": "a", "tick": 1, "gain": 0.5}, {"who": "a", "tick": 2, "gain": 1.5})),
        ("history.json", json.dumps({"who": ["a", "a"], "tick": [1, 2], "gain": [0.5, 1.5]})),
    ],
)
def test_each_format_shows_its_rows_as_they_are_read(viewer, name, content):
    path = write_files(viewer.watched / name.replace(".", "-"), {name: content}) / name
    table = viewer.client.table(path, step_key="tick", return_key="gain")
    assert table["columns"] == ["who", "tick", "gain"]
    assert table["rows"] == [["a", "1", "0.5"], ["a", "2", "1.5"]]
    assert [run["final_return"] for run in table["runs"]] == [1.5]


def test_prose_shows_its_lines_and_a_large_table_is_read_only_in_part(viewer):
    rows = "".join(f"{tick},1.5\n" for tick in range(200_000))
    folder = write_files(
        viewer.watched / "sizes", {"big.csv": f"tick,gain\n{rows}", "eval.log": "It began\n"}
    )
    assert viewer.client.table(folder / "eval.log")["lines"] == ["It began"]
    table = viewer.client.table(folder / "big.csv", step_key="tick", return_key="gain")
    [run] = table["runs"]
    assert (table["partial"], run["final_return"], run["warnings"]) == (True, 1.5, [])
    assert 50_000 < run["points"] < 200_000


def test_a_run_is_split_by_its_own_choice_and_refuses_what_it_lacks(empty_server):
    client, runs = empty_server.client, empty_server.data / "runs"
    write_files(runs, {"theirs/log.csv": SWEEP})
    write_run(runs / "logged", [1])
    with pytest.raises(InvalidInput, match="the columns are world, shape"):
        client.choose_run_keys("theirs", step_key="step")
    with pytest.raises(InvalidInput, match="env_key: there is no column 'world'"):
        client.choose_run_keys("logged", env_key="world")
    first = client.choose_run_keys("theirs", **SWEEP_KEYS)
    assert (first["env"], first["seed"], len(client.runs(env="Pole"))) == ("Maze", 0, 4)
    assert client.table(runs / "theirs" / "log.csv")["total"] == 8
    client.forget_keys("theirs")
    assert client.run("theirs")["metric"] is None


def test_curves_say_what_their_steps_count(empty_server):
    files = {"a/log.csv": "episode,reward\n1,5\n2,7\n", "b/log.csv": "step,reward\n100,5\n"}
    write_files(empty_server.data / "runs", files)
    for name in "ab":
        empty_server.client.run(name)
    for by in ("run", "config"):
        curves = empty_server.get("/curves", runs="a,b", by=by)["curves"]
        assert [each["step_unit"] for each in curves] == ["episodes", "steps"]
