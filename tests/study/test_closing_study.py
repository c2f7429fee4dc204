"""A `tpe` sweep and the study that ends it, with runs that end by hand."""

import dataclasses
import json

import pytest

from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.leaderboard import build_leaderboard
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.services.studies.study_guards import refuse_until_judged
from rlboard.app.services.sweeps.sweeps import SweepService
from rlboard.app.services.weights.best_weights import open_best_weights
from rlboard.errors import InvalidInput, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.run import RunPatch
from rlboard.spec.sweep import SweepSpec

TUNING = {
    "method": "tpe",
    "base": {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000, "seed": 1},
    "space": {"n_epochs": [1, 2, 3]},
    "study": {"top": 2, "seeds": {"batch": 3, "max": 6}},
}


@pytest.fixture
def sweeps(lab):
    return SweepService(lab.workspace, lab.runs)


def with_ended_trials(lab, sweeps):
    """The trial with three epochs scores best, and the one with one epoch fails."""
    sweep = sweeps.submit(SweepSpec.parse(TUNING))
    for member in sweep.members:
        lab.end(member.run, {1: None, 2: 200, 3: 999}[member.params["n_epochs"]])
    sweeps.experiments.advance(sweep.id)
    return sweeps.get(sweep.id), {
        member.params["n_epochs"]: f"trial {member.trial}" for member in sweep.members
    }


def test_the_best_weights_follow_the_study_and_not_the_luckiest_trial(lab, sweeps):
    sweep, names = with_ended_trials(lab, sweeps)
    assert (sweep.state, sweep.verdict.outcome, sweep.best_params) == ("running", "continue", {"n_epochs": 3})
    study = lab.advance(lab.studies.get(sweep.study))
    assert (study.variants, study.sweep) == (["preset", names[3], names[2]], sweep.id)
    assert [seed.seed for seed in study.results["CartPole-v1"].variants[0].seeds] == [1000, 1001, 1002]
    with pytest.raises(WrongState, match="cancel the sweep first"):
        sweeps.delete(sweep.id)

    study = lab.play(study, preset=[10, 11, 12], **{names[3]: [20, 21, 22], names[2]: [300, 302, 301]})
    sweep = sweeps.get(sweep.id)
    assert (sweep.state, sweep.verdict.winner, sweep.best_params) == ("finished", names[2], {"n_epochs": 2})
    assert sweep.best == study.results["CartPole-v1"].best_run
    assert (len(sweep.runs), sweep.step, sweep.steps) == (3, 11_000, 11_000)
    weights = open_best_weights(lab.workspace, RunQuery(sweep=sweep.id), Scoring())
    with weights.file:
        assert weights.file.read() == f"{sweep.best} 1000".encode()
    trial = next(member.run for member in sweep.members if member.params["n_epochs"] == 2)
    assert lab.runs.get(sweep.best).confirms == lab.runs.get(trial).group

    sweeps.delete(sweep.id)
    folders = (lab.data.runs, lab.data.sweeps, lab.data.studies, lab.data.templates)
    assert [path for folder in folders for path in folder.glob("[!.]*")] == []


def test_the_preset_may_win_and_still_does_once_the_trials_are_deleted(lab, sweeps):
    sweep, names = with_ended_trials(lab, sweeps)
    study = lab.advance(lab.studies.get(sweep.study))
    study = lab.play(study, preset=[90, 92, 91], **{names[3]: [20, 21, 22], names[2]: [30, 32, 31]})
    best = study.results["CartPole-v1"].best_run
    for deleted in ([], sweep.runs):
        for run_id in deleted:
            lab.runs.delete(run_id)
        assert (sweeps.get(sweep.id).verdict.winner, sweeps.get(sweep.id).best) == ("preset", best)
        weights = open_best_weights(lab.workspace, RunQuery(sweep=sweep.id), Scoring())
        with weights.file:
            assert weights.file.read() == f"{best} 1000".encode()


def test_a_study_that_could_not_start_is_refused_with_its_sweep(lab, sweeps):
    lab.workspace.limits = dataclasses.replace(lab.workspace.limits, queue=8)
    with pytest.raises(InvalidInput, match=r"study\.seeds: starts with 9 runs, and the queue holds 8"):
        sweeps.submit(SweepSpec.parse(TUNING))
    with pytest.raises(InvalidInput, match=r"study\.seeds: may come to 6,000 runs"):
        sweeps.submit(SweepSpec.parse(TUNING | {"study": {"top": 5, "seeds": 1000}}))


def test_a_later_tuning_is_judged_on_other_seeds_than_those_that_picked_its_base(lab, sweeps):
    seeds = []
    for _ in range(2):
        sweep, _ = with_ended_trials(lab, sweeps)
        seeds += [contest.seeds for contest in lab.studies.experiments.read(sweep.study).contests]
    assert seeds == [list(range(1000, 1006)), list(range(1006, 1012))]


def test_a_trial_cannot_be_changed_until_its_result_is_recorded(lab, sweeps):
    sweep = sweeps.submit(SweepSpec.parse(TUNING))
    with pytest.raises(WrongState, match=r"params: the sweep .* chooses its next trials by this run"):
        lab.runs.edit(sweep.runs[0], RunPatch.parse({"params": {"learning_rate": 0.1}}))
    lab.end(sweep.runs[0], 5)
    sweeps.experiments.advance(sweep.id)
    refuse_until_judged(lab.data, lab.runs.get(sweep.runs[0]), "state", "extended")


def test_a_study_with_no_run_yet_moves_with_its_sweep(lab, sweeps):
    sweep, _ = with_ended_trials(lab, sweeps)
    sweeps.move(sweep.id, "other")
    study = lab.advance(lab.studies.get(sweep.study))
    assert {lab.runs.get(run_id).project for run_id in study.runs} == {"other"}


@pytest.mark.slow
def test_commands_to_the_sweep_reach_its_study(lab, sweeps):
    sweep, _ = with_ended_trials(lab, sweeps)
    study = lab.advance(lab.studies.get(sweep.study))
    for command, state in (("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")):
        answer = getattr(sweeps, command)(sweep.id)
        assert lab.studies.get(study.id).state == state
        assert answer.state == ("running" if state == "queued" else state)
    assert (answer.verdict.outcome, answer.best_params) == ("undecided", {"n_epochs": 3})
    with pytest.raises(WrongState, match="can be resumed"):
        sweeps.resume(sweep.id)
    lab.studies.delete(study.id)
    sweep = sweeps.get(sweep.id)
    assert (sweep.state, sweep.study, sweep.verdict) == ("finished", None, None)


def test_a_sweep_that_is_cancelled_among_its_trials_starts_no_study(lab, sweeps):
    sweep = sweeps.submit(SweepSpec.parse(TUNING))
    lab.end(sweep.runs[0], 5)
    sweeps.cancel(sweep.id)
    sweeps.experiments.advance(sweep.id)
    assert (sweeps.get(sweep.id).state, lab.studies.all()) == ("cancelled", [])


def test_a_pruned_trial_is_no_finished_seed_at_any_budget(lab, sweeps):
    sweep = sweeps.submit(SweepSpec.parse(TUNING))
    lab.end(sweep.runs[0], 5)
    lab.end(sweep.runs[1], 50)
    status = {"state": "finished", "stop_reason": "pruned"}
    (lab.data.runs / sweep.runs[1] / "status.json").write_text(json.dumps(status))
    assert [member.state for member in sweeps.get(sweep.id).members] == ["finished", "pruned", "queued"]
    snapshot = lab.workspace.index.snapshot()
    for scoring in (Scoring(), Scoring(budget=1000)):
        [task] = select_tasks(snapshot, RunQuery(sweep=sweep.id), scoring.played_on)
        rows = build_leaderboard([TaskResult(snapshot, task, scoring)], 10).rows
        assert [(row.score, row.n, row.pruned) for row in rows] == [(5, 1, 0), (None, 0, 1)]
        assert rows[1].verdict == "pruned"
