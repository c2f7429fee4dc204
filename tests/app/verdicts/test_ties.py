"""The study that a board, a comparison or a table offers for rows that are too close to call."""

import json
import re
import shlex

import pytest

from rlboard.cli.ties import tell_ties


def ties(lab, **options):
    return lab.client.leaderboard(**options)["boards"][0]["ties"]


def test_a_tie_has_the_leader_and_its_rivals_on_the_boards_score(lab):
    first = lab.add(90, 91, 92, name="first", project="mine")
    close = lab.add(40, 85, 130, name="close", project="mine", params={"gamma": 0.9})
    poor = lab.add(10, 11, 12, name="poor", project="mine", params={"gamma": 0.8})
    [tie] = ties(lab, score="max", budget=1000)
    assert tie["spec"] == {
        "variants": [{"group": lab.group(first)}, {"group": lab.group(close)}],
        "score": "max",
        "rank_by": "eval_return",
        "goal": "max",
        "budget": 1000,
        "project": "mine",
    }
    assert (tie["notes"], tie["study"]) == ([], None)
    assert lab.compare(first, close, score="max", budget=1000)["ties"] == [tie]
    assert lab.compare(first, poor)["ties"] == ties(lab, by="run") == []
    for path in ("/", "/compare"):
        assert "data-settle=" in lab.source(path)
        assert "Confirm on fresh seeds" not in lab.page(path)


@pytest.mark.parametrize(
    ("rival", "fields", "status", "step"),
    [
        ((10, 11, 12), {}, "Clear winner", "report"),
        ((40, 85, 130), {}, "Too close to call", "settle"),
        ((200,), {}, "Needs more seeds", "confirm"),
        ((10, 11, 12), {"state": "paused"}, "Not finished", None),
    ],
)
def test_the_overview_has_a_status_and_one_next_step(lab, rival, fields, status, step):
    lab.add(90, 91, 92, name="steady")
    lab.add(*rival, name="rival", params={"gamma": 0.9}, **fields)
    page = lab.source()
    assert re.findall(r'class="status \w+">([^<]*)', page) == [status]
    assert re.findall(r'primary" data-key="(\w+)', page) == ([step] if step else [])


def test_a_tie_takes_the_best_five_and_says_so(lab):
    for place in range(6):
        lab.add(0, 100 - place, name=f"row {place}", params={"n_epochs": place + 1})
    [tie] = ties(lab)
    assert [row["label"] for row in tie["rows"]] == [f"row {place}" for place in range(5)]
    assert tie["notes"] == ["More rows are tied. The study takes the best 5."]


def test_a_table_gives_the_command(capsys):
    rows, spec = [{"label": "a"}, {"label": "b"}], {"project": "it's $HOME"}
    tell_ties([{"rows": rows, "spec": spec, "notes": [], "study": None}], None, "http://127.0.0.1:1")
    words = shlex.split(capsys.readouterr().err.splitlines()[1])
    assert json.loads(words[2]) == spec
    assert words[-5:] == ["rlboard", "submit", "settle.json", "--url", "http://127.0.0.1:1"]
