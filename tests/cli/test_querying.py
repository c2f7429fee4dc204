import csv
import io
from datetime import datetime, timedelta, timezone

import pytest

from harness import ENDLESS, cli, cli_json, wait_until, write_mpn_run, write_run
from rlboard.queries import SCORES


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    write_mpn_run(root / "experiments" / "early", [1, 9, 2], created_at="2025-01-01T10:00:00")
    write_mpn_run(
        root / "results" / "one" / "experiments" / "twin", [1, 2, 6], created_at="2025-01-02T10:00:00"
    )
    write_mpn_run(root / "results" / "two" / "experiments" / "twin", [0, 0, 5], "lstm", "2025-01-03T10:00:00")
    write_run(
        root / "rlboard-data" / "runs" / "ours", [7], env="Other", name="=1+1\x1b[2J", created_at="2024-01-01"
    )
    return root


def test_every_score_can_be_asked_for():
    assert "|".join(SCORES) in cli("compare", "--help").stdout


def test_list_reads_the_default_folders_and_writes_nothing(project):
    before = sorted(project.rglob("*"))
    runs = cli_json("list", cwd=project)
    assert [(run["name"], run["step"], run["best_return"]) for run in runs[:3]] == [
        ("twin", 3000, 5),
        ("twin", 3000, 6),
        ("early", 3000, 9),
    ]
    assert len({run["id"] for run in runs}) == 4
    assert sorted(project.rglob("*")) == before


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ("--dir=experiments --experiments-dir=results/two", [5, 9]),
        ("--model-type=mpn --algorithm=dqn --limit=1", [6]),
        ("--env=Other", [7]),
        ("--env=%", []),
    ],
)
def test_folders_and_filters(project, options, found):
    assert [run["best_return"] for run in cli_json("list", *options.split(), cwd=project)] == found


def test_best_ranks_runs_and_compare_ranks_configurations(project):
    rows = cli_json("best", "--env=GoNogo-v0", cwd=project)
    assert [(row["score"], row["best_return"], row["mean_return"]) for row in rows[::2]] == [
        (6, 6, 3),
        (2, 9, 4),
    ]
    assert cli_json("best", "--env=GoNogo-v0", "--score=max", "--limit=1", cwd=project)[0]["label"] == "early"
    lstm, mpn = cli_json("compare", "--env=GoNogo-v0", cwd=project)
    assert (lstm["model"], lstm["n"], lstm["score"], lstm["std"]) == ("lstm", 1, 5, None)
    assert (mpn["model"], mpn["n"], mpn["score"], mpn["std"]) == ("mpn", 2, 4, pytest.approx(8**0.5))
    assert (mpn["params"]["hidden_dim"], mpn["tied_with_best"]) == (64, True)
    assert cli_json("compare", "--model-type=mpn", "--budget=2000", cwd=project)[0]["score"] == 5.5


def test_today_is_the_viewers_day(tmp_path):
    # A zone in which it is now about noon, so that the day cannot end during the test.
    hours = 12 - datetime.now(timezone(timedelta(0))).hour
    midnight = datetime.now(timezone(timedelta(hours=hours))).replace(hour=0, minute=0, second=0, tzinfo=None)
    for name, minutes in {"yesterday": -1, "today": 1, "tomorrow": 24 * 60 + 1}.items():
        created_at = (midnight + timedelta(minutes=minutes)).isoformat()
        write_mpn_run(tmp_path / "experiments" / name, [20, *range(1, 12)], created_at=created_at)
    [run] = cli_json("today", cwd=tmp_path, TZ=f"XXX{-hours:+}")
    fields = ("name", "step", "mean_last_3", "mean_last_10", "mean_return", "best_return")
    assert [run[field] for field in fields] == ["today", 12_000, 10, 6.5, pytest.approx(86 / 12), 20]


def test_sql(project):
    query = "SELECT model_type, max(reward) AS best FROM experiments NATURAL JOIN training_history"
    rows = cli_json("sql", f"{query} GROUP BY ALL ORDER BY best", "--env=GoNogo-v0", cwd=project)
    assert rows == [{"model_type": "lstm", "best": 5}, {"model_type": "mpn", "best": 9}]
    cut = cli("sql", "FROM range(5)", "--limit=2", "--format=csv", cwd=project)
    assert (cut.stdout.split(), cut.stderr) == (["range", "0", "1"], "Only the first 2 rows are shown.\n")
    wrong = cli("sql", "SELECT * FROM experimnts", cwd=project)
    assert (wrong.returncode, wrong.stdout) == (1, "")
    assert 'Did you mean "experiments"' in wrong.stderr


def test_names_stay_text_in_a_terminal_and_in_csv(project):
    assert "=1+1\\x1b[2J" in cli("list", cwd=project).stdout
    [row] = csv.DictReader(io.StringIO(cli("list", "--env=Other", "--format=csv", cwd=project).stdout))
    assert row["name"].startswith("'=1+1")


def test_no_runs_is_an_empty_answer_that_says_where_it_looked(tmp_path):
    result = cli("compare", "--format=json", cwd=tmp_path)
    assert (result.returncode, result.stdout.strip()) == (0, "[]")
    assert "results/*/experiments" in result.stderr


@pytest.mark.slow
def test_queries_work_beside_a_server_while_a_run_trains(service, tmp_path):
    [run] = service.client.submit(ENDLESS)
    try:
        wait_until(lambda: service.client.run(run)["step"])
        joined = f"runs JOIN metrics ON id = run_id WHERE id = '{run['id']}'"
        query = f"SELECT state, count(*) > 0 AS rows FROM {joined}"
        rows = cli_json("sql", f"{query} GROUP BY ALL", "--data", service.data, cwd=tmp_path)
        assert rows == [{"state": "running", "rows": True}]
        assert cli_json("list", "--dir", service.data, cwd=tmp_path)[0]["id"] == run["id"]
    finally:
        service.client.wait(service.client.cancel(run))
