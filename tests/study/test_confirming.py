"""Confirming as a study, and what boards say of studies."""

import numpy as np
import pytest

from harness import append_rows, cli_json
from made_runs import add_weights, make_run
from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.leaderboard import leaderboard
from rlboard.app.services.studies.confirm import confirm_top, seed_plan
from rlboard.app.services.weights.best_weights import open_best_weights
from rlboard.errors import WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.baselines import write_baseline_episodes
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.episodes import EpisodeRecord, write_episodes
from rlboard.spec.run import Confirmation
from rlboard.stats.confidence_intervals import Sample, p_value
from rlboard.study.rule import decide
from study_lab import STUDY

ENV = "CartPole-v1"


def add(lab, name, gamma, *scores, first_seed=100, **fields):
    for seed, score in enumerate(scores, first_seed):
        folder = make_run(lab.data.runs, score, seed=seed, name=name, params={"gamma": gamma}, **fields)
        add_weights(folder, 1000, validation_return=score)
    lab.workspace.index.scan()


def confirm(lab, key=None, query=None, scoring=None, **fields):
    wanted = Confirmation(env=ENV, **fields)
    return confirm_top(lab.workspace, wanted, query or RunQuery(), scoring or Scoring(), key)


def play(lab, answer, **scores):
    return lab.play(lab.studies.get(answer.study), **scores)


def board(lab, scoring=None, **filters):
    """The board's summary and its rows' verdicts. Its weights must be those of `/best`."""
    query, scoring = RunQuery(env=ENV, **filters), scoring or Scoring()
    found = leaderboard(lab.workspace.index.snapshot(), query, scoring)
    weights = open_best_weights(lab.workspace, query, scoring)
    with weights.file:
        assert weights.file.read().decode().split()[0] == found.boards[0].weights.run
    return found.boards[0], [row.verdict for row in found.rows]


def compared(lab, scoring=None):
    snapshot = lab.workspace.index.snapshot()
    a, b = (row.group for row in leaderboard(snapshot, RunQuery(), Scoring()).rows[:2])
    return compare(snapshot, RunQuery(), a, b, scoring or Scoring())


def ids(answer):
    return [run.id for run in answer.runs]


@pytest.fixture
def tie(lab):
    add(lab, "a", 0.1, 100, 900)
    add(lab, "b", 0.2, 90, 800)
    return lab


@pytest.mark.slow
def test_confirming_again_is_the_next_look_and_the_board_follows_the_winner(tie):
    lab = tie
    add(lab, "c", 0.3, 80, 700)
    assert board(lab)[0].note.startswith("This board is one look")
    first = confirm(lab, "one")
    assert [run.seed for run in first.runs] == [0, 1, 2, 3, 4] * 3
    assert "a study is still running" in board(lab)[0].headline

    play(lab, first, a=range(50, 55), b=range(51, 56), c=range(5))
    assert "waits for its next look, having dropped c" in board(lab)[0].headline
    add(lab, "other", 0.4, 1, first_seed=6)
    second = confirm(lab, "two")
    assert (second.study, [run.seed for run in second.runs]) == (first.study, [5, 7, 8, 9, 10] * 2)
    assert [(row.label, row.cause) for row in second.skipped] == [("c", "its study dropped it after 5 seeds")]
    play(lab, second, a=range(50, 55), b=range(51, 56))
    play(lab, confirm(lab), a=range(40, 45), b=range(60, 65))
    assert (ids(confirm(lab, "one")), ids(confirm(lab, "two"))) == (ids(first), ids(second))

    summary, verdicts = board(lab)
    assert summary.headline == (
        "a led with 500.0, but it did not hold on fresh seeds, where b scored 56.0 to its 48.7; a study on "
        "15 fresh seeds found b better than a and c; the best weights are those of b, seed 101."
    )
    assert verdicts[:3] == ["did not hold on fresh seeds", "better in a study", "behind the best"]
    assert (summary.study.id, summary.study.outcome, summary.note) == (first.study, "winner", None)
    assert (compared(lab).winner, compared(lab).study) == ("b", first.study)
    assert board(lab, study=first.study)[1] == ["clear lead", "behind the best", "behind the best"]
    local = cli_json("compare", "--data", lab.data.path)
    assert local[1]["verdict"] == "better in a study"

    done = confirm(lab)
    assert (done.runs, done.study) == ([], first.study)
    assert "has ended" in done.warnings[0]


@pytest.mark.slow
def test_confirming_again_while_a_look_trains_adds_seeds_and_the_looks_stay_in_order(tie):
    add(tie, "c", 0.3, 80, 700)
    first, second = confirm(tie), confirm(tie)
    assert (second.study, [run.seed for run in second.runs]) == (first.study, [5, 6, 7, 8, 9] * 3)
    assert "still training earlier seeds" in second.warnings[0]
    # c would lead on all ten seeds, but the first look has dropped it by then.
    study = play(tie, first, a=[*range(50, 60)], b=[*range(51, 61)], c=[*range(5), *range(900, 905)])
    looks = study.results[ENV].looks
    assert [(look.seeds, look.remaining) for look in looks] == [(5, ["a", "b"]), (10, ["a", "b"])]
    assert study.waiting
    assert [run.seed for run in confirm(tie).runs] == [10, 11, 12, 13, 14] * 2


@pytest.mark.slow
def test_another_study_of_the_same_rows_is_not_quiet_and_may_disagree(tie):
    first = confirm(tie)
    play(tie, first, a=range(50, 55), b=range(5))
    summary, verdicts = board(tie)
    assert verdicts == ["clear lead", "behind the best"]
    assert summary.headline == (
        "A study on 5 fresh seeds found a better than b. The winner scored 52.0 on fresh seeds. "
        "It leads this board with 500.0. The best weights are those of a, seed 101."
    )
    second = confirm(tie, seeds=6)
    assert second.study != first.study
    assert "up to 10% of the time" in second.warnings[0]
    play(tie, second, a=range(6), b=range(50, 56))
    summary, verdicts = board(tie)
    assert verdicts == ["too close to call"] * 2
    assert "another study found the opposite" in summary.headline


@pytest.mark.slow
def test_there_is_no_look_after_the_last(tie):
    for _ in range(6):
        play(tie, confirm(tie, seeds=2), a=[1, 9], b=[2, 8])
    assert "a study on 12 fresh seeds ended undecided between a and b" in board(tie)[0].headline
    with pytest.raises(WrongState, match="has taken its last look"):
        confirm(tie, seeds=2)


@pytest.mark.slow
def test_single_seeds_add_up_to_a_look(tie):
    for seed in range(6):
        answer = confirm(tie, seeds=1)
        assert [run.seed for run in answer.runs] == [seed, seed]
        study = play(tie, answer, a=[seed], b=[4 - seed])
        assert (study.waiting, len(study.results[ENV].looks)) == (True, int(seed >= 4))


def test_projects_and_cancelled_studies_are_not_continued(lab):
    for project in "pq":
        add(lab, "a", 0.1, 100, project=project, run_id=project)
    ours, theirs = (confirm(lab, seeds=2, query=RunQuery(project=project)) for project in "pq")
    assert [run.project for run in (*ours.runs, *theirs.runs)] == ["p", "p", "q", "q"]
    lab.studies.cancel(ours.study)
    assert confirm(lab, seeds=2, query=RunQuery(project="p")).study not in (ours.study, theirs.study)


def test_a_request_that_another_server_overtakes_goes_on_with_that_ones_study(tie, monkeypatch):
    from rlboard.app.services.studies.confirm import _Request

    lineup, others = _Request._lineup, []

    def overtaken(request):
        monkeypatch.undo()
        other = _Request(tie.workspace, Confirmation(env=ENV, seeds=2), RunQuery(), Scoring(), None)
        others.append(other.attempt())
        return lineup(request)

    monkeypatch.setattr(_Request, "_lineup", overtaken)
    ours = confirm(tie, seeds=2)
    assert [run.seed for run in (*others[0].runs, *ours.runs)] == [0, 1, 0, 1, 2, 3, 2, 3]
    assert len(tie.studies.all()) == 1


@pytest.mark.slow
def test_a_board_claims_no_lead_that_a_study_has_not_found(lab):
    study = lab.studies.submit(STUDY | {"seeds": {"batch": 5, "max": 30}})
    lab.play(study, plain=[2, 3, 4, 5, 6], entropy=[1, 2, 3, 4, 5])
    study = lab.play(study, plain=[3, 4, 5, 6, 7], entropy=[1, 2, 3, 4, 5])
    # The difference of 1.5 has p = 0.042, which one look would take for a lead.
    assert 0.0142 < study.results[ENV].looks[-1].pairs[0].p < 0.05
    assert board(lab)[1] == board(lab, study=study.id)[1] == ["too close to call"] * 2
    summary, verdicts = board(lab, Scoring(score="mean"))
    assert (verdicts, summary.study.same_score) == (["too close to call"] * 2, False)
    assert "a study of final eval_return on 10 fresh seeds is still running" in summary.headline
    assert (compared(lab).finding, compared(lab, Scoring(score="mean")).finding) == ("close", "close")


def test_equivalent_rows_are_not_too_close_to_call(lab):
    study = lab.studies.submit(STUDY | {"seeds": 5, "margin": 10})
    lab.play(study, plain=[2, 3, 4, 5, 6], entropy=[1, 2, 3, 4, 5])
    summary, verdicts = board(lab)
    assert summary.headline.startswith(
        "plain leads with 4.00; a study on 5 fresh seeds found plain and entropy equivalent;"
    )
    assert (verdicts, compared(lab).finding) == (["equivalent in a study"] * 2, "equivalent")


@pytest.mark.parametrize(("lead", "finding"), [(2.5, "close"), (30, "better")])
def test_a_study_has_the_last_word_against_a_baseline(lab, lead, finding):
    variants = {"plain": {}, "random": {"baseline": "random"}}
    study = lab.studies.submit(STUDY | {"variants": variants, "seeds": {"batch": 5, "max": 30}})
    trained, fixed = study.results[ENV].variants
    for one in (*trained.seeds, *fixed.seeds):
        # Leads of 2.5 +- 2 have t = 3.5, which passes at 5% and not at the study's 1.42%.
        gain = 0 if one.seed is None else lead + one.seed - 2
        folder, score = lab.data.runs / one.run, 20 + gain
        episodes = [EpisodeRecord(seed, value + gain, 1) for seed, value in enumerate([10, 20, 30])]
        lab.end(one.run, score)
        append_rows(folder, [{"step": 1000, "test_return": score}])
        if one.seed is None:
            write_baseline_episodes(folder, episodes)
        else:
            add_weights(folder, 1001, validation_return=score, test_return=score)
            write_episodes(folder, "test", read_index(folder).find("best"), episodes)
    lab.advance(study)
    lab.workspace.index.scan()
    verdict = board(lab)[0].baseline_verdict
    assert (verdict.finding, verdict.low > 0) == (finding, True)
    assert verdict.text.startswith("In the test, a study on 5 fresh seeds")


@pytest.mark.slow
def test_confirming_until_a_winner_appears_rarely_names_a_false_one():
    plan, repeats = seed_plan(5), 2000
    by_study = by_board = 0
    for a, b in np.random.default_rng(0).normal(size=(repeats, 2, plan.max)).tolist():
        decision = decide({"a": a, "b": b}, plan.batch, plan.max)
        by_study += decision.outcome == "winner"
        by_board += any(p_value(Sample.of(a[:n]), Sample.of(b[:n])) <= 0.05 for n in decision.schedule)
    assert by_study / repeats <= 0.05
    assert by_board / repeats > 0.13
