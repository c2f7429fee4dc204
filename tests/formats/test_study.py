"""A study of format 1, stored after its first look, keeps that look and goes on."""

import shutil
from pathlib import Path

from rlboard.experiments.protocol import RunProgress
from rlboard.experiments.templates import read_templates, templates_folder
from rlboard.rundir.layout import DataFolder
from rlboard.study.advance import advance
from rlboard.study.record import read_study
from rlboard.study.verdicts import verdict_of


def test_it_opens_and_takes_its_last_look(tmp_path):
    data = DataFolder(shutil.copytree(Path(__file__).with_name("study1"), tmp_path / "data"))
    [study_id] = (path.stem for path in data.studies.iterdir())
    record, templates = read_study(data, study_id), read_templates(templates_folder(data, study_id))
    [contest] = record.contests
    assert [one.scores for one in contest.variants] == [[100, 110, 120], [105, 115, 125], [9, 10, None]]
    assert verdict_of(record, contest).remaining == ["plain", "entropy"]

    judged = [RunProgress("deleted")] * 9
    again = advance(record, judged + [RunProgress("deleted")] * 6, templates).add
    assert [(run.seed, run.params["ent_coef"]) for run in again[2:4]] == [(5, 0), (3, 0.01)]
    last = advance(record, judged + [RunProgress("finished", 112)] * 6, templates).record
    assert last.contests[0].decision.looks[0] == contest.decision.looks[0]
    assert (last.is_open, verdict_of(last, last.contests[0]).outcome) == (False, "undecided")
