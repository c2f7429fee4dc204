"""The keys that users named under earlier releases still hold."""

import shutil
from pathlib import Path

import psycopg

from foreign import write_files
from harness import Server


def named(choices):
    return {each.pop("scope"): [key for key in each.values() if key] for each in choices}


def test_version_8_with_columns_for_seeds_configurations_and_environments(tmp_path):
    shutil.copytree(Path(__file__).with_name("v8"), tmp_path / "data")
    with Server(tmp_path / "data", "--workers=0") as server:
        runs = server.client.runs(env="Maze", sort="scores.final")
        assert [(run["params"], run["seed"], run["scores"]["final"]) for run in runs] == [
            ({"width": 8}, 0, 208),
            ({"width": 8}, 1, 209),
            ({"width": 16}, 0, 216),
            ({"width": 16}, 1, 217),
        ]
        assert server.client.run("unnamed")["env"] == "Pole"
        assert named(server.client.key_choices()) == {
            "/experiments/sweep": ["path", "1", "2", "file"],
            "theirs": ["run", "tick", "gain", "draw", "width", "world"],
            "unnamed": ["run", "row", "gain", "Pole"],
        }


def test_a_choice_of_step_and_return_survives_the_migration_on_postgresql(postgres, tmp_path):
    data = shutil.copytree(Path(__file__).with_name("v6") / "postgresql", tmp_path / "data")
    write_files(data / "runs", {"theirs/log.csv": "tick,gain\n1,5\n2,7\n"})
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((data / "dump.sql").read_text())
        connection.execute("INSERT INTO public.key_choices VALUES ('theirs', 'tick', 'gain')")
    with Server(data, "--workers=0", RLBOARD_DATABASE_URL=url) as server:
        assert server.client.metrics("theirs")["train_return"] == {"step": [1, 2], "value": [5, 7]}
        assert server.client.choose_run_keys("theirs", env_name="Pole")["env"] == "Pole"
        assert named(server.client.key_choices()) == {"theirs": ["run", "tick", "gain", "Pole"]}
