import pytest

from foreign import write_files
from harness import Server, cli, cli_json, wait_until, write_run
from odd_tables import HEADERLESS, SWEEP, SWEEP_KEYS

FLAGS = [f"--{field.replace('_', '-')}={key}" for field, key in SWEEP_KEYS.items()]


@pytest.fixture
def home(tmp_path):
    """The usual folder, `experiments`, has a run and some files that are not read."""
    files = {"sweep/outcome.csv": SWEEP, "rewards.npy": "", ".git/HEAD": "", **HEADERLESS}
    write_run(write_files(tmp_path / "experiments", files) / "known", [1], env="Toy")
    return tmp_path


@pytest.mark.parametrize("command", [["list"], ["best"], ["today"], ["sql", "FROM runs"]])
def test_a_command_takes_the_columns(home, command):
    records = cli_json(*command, *FLAGS, "--env=Pole", cwd=home)
    assert sorted(each["seed"] for each in records) == [0, 0, 1, 1]


def test_files_names_give_the_seeds_and_an_option_the_environment(home):
    flags = ["--step-key=1", "--return-key=2", "--seed-key=file", "--env-name=Pole"]
    [row] = cli_json("compare", *flags, "--env=Pole", cwd=home)
    assert (row["n"], row["score"]) == (3, 4)
    with Server(home / "data", "--workers=0", "--watch", home / "experiments", *flags) as server:
        assert [run["seed"] for run in server.client.runs(env="Pole", sort="seed")] == [3, 4, 5]


@pytest.mark.parametrize("option", ["--step-key", "--return-key", "--seed-key", "--config-key", "--env-key"])
def test_a_key_that_no_run_can_use_is_refused_with_those_there_are(home, option):
    done = cli("list", option, "drew", "--dir", home / "experiments" / "sweep", cwd=home)
    assert (done.returncode, done.stdout) == (2, "")
    assert option in done.stderr
    assert "the nearest is 'draw' (choose from world, shape, rate, draw, tick, gain)" in done.stderr


def test_a_name_for_the_environment_is_refused_where_every_run_has_one(home):
    assert "--env-name: every run has an environment" in cli("list", "--env-name=Pole", cwd=home).stderr


def test_unread_files_are_told_of_briefly_beside_runs(home):
    lines = cli("list", cwd=home).stderr.splitlines()
    assert len(lines) == 4
    assert "try3.csv: it has no header" in lines[0]
    assert lines[-1].startswith("Skipped 2 more; `rlboard folders`")


def test_folders_lists_all_that_was_skipped_with_first_rows(home):
    records = {each["path"]: each for each in cli_json("folders", cwd=home)}
    assert records.keys() == {"sweep/outcome.csv", "rewards.npy", ".git", *HEADERLESS}
    assert "NumPy" in records["rewards.npy"]["reason"]
    table = records["plain/try4.csv"]
    assert (table["columns"], table["rows"]) == (["1", "2"], [["10", "1"], ["20", "4"]])
    printed = cli("folders", "--dir=experiments/sweep", cwd=home).stdout.splitlines()
    assert printed[1].split() == SWEEP.partition("\n")[0].split(",")
    assert printed[3].split() == ["Maze", "wide", "0.1", "0", "100", "104"]
    assert not (home / "rlboard-data").exists()


@pytest.mark.slow
def test_a_choice_is_previewed_kept_for_commands_and_the_server_and_forgotten(home):
    table = "experiments/sweep/outcome.csv"
    assert len(cli_json("folders", "preview", table, *FLAGS, cwd=home)) == 8
    assert not (home / "rlboard-data").exists()
    refused = cli("folders", "keep", table, "--seed-key=seed", cwd=home)
    assert (refused.returncode, "--seed-key: there is no column 'seed'" in refused.stderr) == (2, True)
    with Server(home / "rlboard-data", "--workers=0", "--watch", home / "experiments") as server:
        [kept] = cli_json("folders", "keep", table, *FLAGS, cwd=home)
        assert cli_json("folders", "choices", cwd=home) == [kept]
        assert kept == {"scope": str(home / table), "kind": "path", "env_name": None, **SWEEP_KEYS}
        assert len(cli_json("list", cwd=home)) == 9
        assert len(cli_json("list", "--dir=experiments/sweep", cwd=home)) == 8
        wait_until(lambda: len(server.client.runs()) == 9)
        assert cli_json("folders", "forget", table, cwd=home) == []
        wait_until(lambda: len(server.client.runs()) == 1)


@pytest.mark.parametrize(
    "words", [["preview"], ["skipped", "x"], ["keep", "experiments"], ["choices", "--seed-key=a"]]
)
def test_wrong_usage(home, words):
    assert cli("folders", *words, cwd=home).returncode == 2
