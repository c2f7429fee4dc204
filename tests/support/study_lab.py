"""Studies in a data folder with no supervisor, whose runs end with the results that a test chooses."""

from sqlalchemy import update

from made_runs import add_weights, log, set_state
from rlboard.app.db import tables
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.studies import StudyService
from rlboard.app.services.workspace import Workspace
from rlboard.rundir.layout import DataFolder

STUDY = {
    "name": "entropy",
    "envs": ["CartPole-v1"],
    "base": {"algorithm": "ppo", "steps": 1000},
    "variants": {"plain": {}, "entropy": {"params": {"ent_coef": 0.01}}},
    "seeds": {"batch": 2, "max": 4},
}


class StudyLab:
    """`probe` is shared, since starting one takes a second."""

    def __init__(self, path, probe):
        self.data = DataFolder(path)
        self.data.runs.mkdir(parents=True, exist_ok=True)
        self.workspace = Workspace(self.data)
        self._own_probe, self.workspace.probe = self.workspace.probe, probe
        self.runs = RunService(self.workspace)
        self.studies = StudyService(self.workspace, self.runs)
        self.workspace.index.scan()

    def close(self):
        self.workspace.probe = self._own_probe
        self.workspace.close()

    def end(self, run_id, score):
        """None fails it. Otherwise it finishes, with weights whose validation has that score too."""
        folder, state = self.data.runs / run_id, "failed" if score is None else "finished"
        if score is not None:
            log(folder, {1000: score})
            add_weights(folder, 1000, validation_return=score)
        set_state(folder, state)
        with self.workspace.database.begin() as connection:
            connection.execute(update(tables.jobs).where(tables.jobs.c.run_id == run_id).values(state=state))

    def advance(self, study):
        self.studies.experiments.advance(study.id)
        return self.studies.get(study.id)

    def play(self, study, env="CartPole-v1", **scores):
        """End each named variant's queued runs with these scores, and let the study move."""
        for variant in self.studies.get(study.id).results[env].variants:
            queued = [seed for seed in variant.seeds if seed.state == "queued"]
            for seed, score in zip(queued, scores.get(variant.name, ()), strict=False):
                self.end(seed.run, score)
        return self.advance(study)
