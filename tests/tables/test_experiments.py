"""A study's and a sweep's tables."""

import pytest

from rlboard.tables.study import study_tables
from rlboard.tables.sweep import sweep_table


def texts(table):
    return [[column.title for column in table.columns], *([cell.text for cell in row] for row in table.rows)]


def test_a_study_names_the_level_of_its_intervals_and_marks_only_its_winner():
    def variant(name, status, *scores, **fields):
        seeds = [{"score": score, "judged": True} for score in scores]
        usual = {"baseline": False, "dropped_at": 1, "mean": 2.0, "low": 1.0, "high": 3.0}
        return {"name": name, "status": status, "seeds": seeds} | usual | fields

    variants = [variant("a", "winner", 1, 3), variant("b", "dropped", 2, None, low=None)]
    result = {"metric": "cost", "goal": "min", "score": "final", "level": 0.016, "margin": None}
    study = {"name": "s", "schedule": [2, 4], "hindrance": None}
    study["results"] = {"E-v0": result | {"variants": variants, "warnings": ["Careful."]}}
    study["verdicts"] = {"E-v0": {"outcome": "winner", "text": "a wins."}}
    [table] = study_tables(study)
    assert texts(table) == [
        ["Variant", "Mean", "98.4% interval", "Seeds", "Standing"],
        ["a", "2.00", "1.00 to 3.00", "2", "winner"],
        ["b", "2.00", "no spread", "2 (1 failed)", "dropped at look 1"],
    ]
    assert [row[0].bold for row in table.rows] == [True, False]
    assert table.caption == "s on E-v0, by cost (lower is better)"
    assert (table.notes[0], table.notes[-1]) == ("a wins.", "Careful.")


@pytest.mark.slow
def test_a_sweep_rounds_its_scores_but_not_its_parameters(empty_server):
    space = {"gamma": {"choice": [0.9, 0.9999]}}
    base = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}
    sweep = empty_server.client.submit_sweep(method="grid", base=base, space=space)
    assert "0.9999" in empty_server.client.export_table(f"sweeps/{sweep['id']}")
    sweep["members"][1]["score"] = 123.456
    assert texts(sweep_table(sweep)) == [
        ["member", "gamma", "score", "test_return"],
        ["0", "0.9", "", ""],
        ["1", "0.9999", "123.5", ""],
    ]
