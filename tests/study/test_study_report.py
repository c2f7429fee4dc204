"""The report of a study."""

import pytest

from reports import ReadReport
from rlboard.app.services.report import html
from rlboard.app.services.report.report import make_report
from rlboard.queries import RunQuery, Scoring
from study_lab import STUDY


@pytest.fixture
def read(lab, monkeypatch):
    monkeypatch.setattr(html, "inline_svg", lambda *_: "")
    return lambda **query: ReadReport(make_report(lab.workspace, RunQuery(**query), Scoring()))


def test_it_has_the_verdict_the_looks_and_a_spec_that_repeats_it(lab, read):
    study = lab.studies.submit(STUDY | {"project": "lab"})
    assert {line[4] for line in read(study=study.id).table("Each run")[1:]} == {"not judged: queued"}
    lab.play(study, plain=[10, None], entropy=[20, 100])
    study = lab.play(study, plain=[11, 13], entropy=[101, 103])
    found = read(study=study.id)
    assert found.verdicts == [study.verdicts["CartPole-v1"].text]
    assert [line[:4] for line in found.table("Each look")[1:]] == [
        ["1", "plain", "2 (1 failed)", "10.0"],
        ["1", "entropy", "2", "60.0"],
        ["2", "plain", "4 (1 failed)", "11.0"],
        ["2", "entropy", "4", "81.0"],
    ]
    assert found.table("The tests of the last look")[1][:2] == ["plain minus entropy", "\N{MINUS SIGN}70.0"]
    assert "At look 1, a failed seed counted as 10.0." in found.text
    assert found.table("Settings") == [["Configuration", "ent_coef"], ["entropy", "0.01"], ["plain", "0"]]
    assert found.facts["Run"] == study.results["CartPole-v1"].best_run
    assert read(project="lab").verdicts[1:] == found.verdicts

    again = lab.studies.submit(found.specs["The study entropy"])
    groups = [[variant.group for variant in one.results["CartPole-v1"].variants] for one in (study, again)]
    assert groups[0] == groups[1]
    assert again.project == "lab"


def test_variants_are_matched_across_environments_by_name_though_their_presets_differ(lab, read):
    study = lab.studies.submit(STUDY | {"envs": ["CartPole-v1", "Acrobot-v1"], "seeds": 2})
    assert read(study=study.id).verdicts[0].startswith("There is no ranking across environments")
    lab.play(study, plain=[0, 20], entropy=[80, 100])
    lab.play(study, "Acrobot-v1", plain=[-200, -180], entropy=[-120, -100])
    ranking = read(study=study.id).table("Interquartile mean over 2")
    assert [line[:2] for line in ranking[1:]] == [["entropy", "0.900"], ["plain", "0.100"]]
