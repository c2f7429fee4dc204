"""A `tpe` sweep's file and templates, as the first release that had them stored them."""

from pathlib import Path

from rlboard.experiments.protocol import RunProgress
from rlboard.experiments.templates import read_templates, templates_folder
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.sweeps import read_sweep
from rlboard.search.advance import advance


def test_a_stored_tuning_goes_on_to_its_study():
    data = DataFolder(Path(__file__).with_name("tpe2"))
    record = read_sweep(data, "tpe-cartpole-v1-f43115d1")
    templates = read_templates(templates_folder(data, record.id))
    ended = [RunProgress("finished", score, curve=[(900, score)]) for score in range(11)]
    move = advance(record, ended[:10], templates)
    [run] = move.add
    assert (run.steps, run.sweep.member, run.sweep.pruning_bars) == (900, 10, [4.5, 4.5, 4.5])
    [study] = advance(move.record, ended, templates).start
    assert [variant.name for variant in study.record.contests[0].variants] == ["preset", "trial 10"]
