"""A small study that takes several looks, for comparing the ways in which it can be run."""

from pathlib import Path

from harness import QUICK, weights_of
from rlboard.rundir.config import read_run_config
from rlboard.rundir.experiments import read_record
from rlboard.rundir.layout import DataFolder
from rlboard.study.record import StudyRecord

STUDY = {
    "envs": ["Studied-v0"],
    "base": {name: value for name, value in QUICK.items() if name != "env"} | {"steps": 400},
    "variants": {
        "quick": {"params": {"learning_rate": 0.01}},
        "twin": {"params": {"learning_rate": 0.011}},
        "frozen": {"params": {"learning_rate": 1e-9}},
    },
    "seeds": {"batch": 2, "max": 6},
}


def record_of(data, study_id):
    return read_record(DataFolder(Path(data)), StudyRecord, study_id)


def outcome_of(data, study_id):
    """All that must not depend on how the study was run: its looks, its scores, and each run's weights."""
    record = record_of(data, study_id)
    [contest] = record.contests
    folders = [Path(data) / "runs" / run_id for run_id in record.runs]
    runs = [(config.name, config.seed) for config in map(read_run_config, folders)]
    scores = {variant.name: variant.scores for variant in contest.variants}
    return contest.decision, scores, runs, [weights_of(folder) for folder in folders]
