"""What a table's numbers, steps and returns are."""

import pytest

from foreign import jsonl, read_in_pieces, table
from rlboard.app.readers.formats import tail

STEPS = (10, 20, 30)


def test_one_column_never_decides_anothers_decimal_mark():
    series, warnings = read_in_pieces({"log.csv": 'step,net_arch,reward\n100,"64,64",12.345\n'})
    assert (series["train_return"], warnings) == ([(100, 12.345)], [])


def test_a_late_line_can_show_the_encoding(monkeypatch):
    monkeypatch.setattr(tail, "BLOCK_BYTES", 64)
    text = "step;reward\n" + "".join(f"{step};1\n" for step in range(40)) + "40;1\u00a0234,5\n"
    series, warnings = read_in_pieces({"log.csv": text.encode("cp1252")})
    assert (len(series["reward"]), series["reward"][-1], warnings) == (41, (40, 1234.5), [])


def test_a_late_parameter_and_a_later_encoding_are_both_taken_in(found, monkeypatch):
    monkeypatch.setattr(tail, "BLOCK_BYTES", 64)
    rows = [[rate, "x", 10 * step, 1 / rate] for rate in (0.5, 0.25) for step in range(1, 601)]
    text = table("lr,note,step,reward", *rows, [0.25, "un café noir", 6010, 4])
    runs = found({"log.csv": text.encode("cp1252")})
    assert [(run.params["lr"], run.step) for run in runs] == [(0.5, 6000), (0.25, 6010)]


def test_the_return_of_an_episode_comes_before_the_reward_of_a_step(runs):
    found = runs(
        {
            "a/log.csv": table("step,reward,episode_reward", [1, 1, 500]),
            "b/all_steps.csv": table("step,reward", [1, 1]),
            "b/episodes.csv": table("step,episode_reward", [1, 500]),
        }
    )
    assert [run.scores["final"] for run in found.values()] == [500, 500]


def test_steps_that_are_each_episodes_length_are_summed(found, curve):
    lengths = [12, 30, 9, 200, 200]
    [run] = found(
        {"log.csv": table("episode,steps,reward", *([n, each, n] for n, each in enumerate(lengths)))}
    )
    assert curve(run) == [(12, 0), (42, 1), (51, 2), (251, 3), (451, 4)]
    assert (run.step_key, run.step_unit, run.warnings) == ("cumulative steps", "steps", [])


def test_rewards_of_single_steps_are_summed_for_each_finished_episode(found, curve):
    rows = [[episode, step, 0.5] for episode, length in enumerate([4, 6, 3]) for step in range(length)]
    [run] = found({"log.csv": table("episode,step,reward", *rows)})
    assert curve(run) == [(5, 2), (11, 3)]


@pytest.mark.parametrize(
    ("header", "unit"),
    [("Episode,Score", "episodes"), ("epoch,return", "iterations"), ("step,reward", "episodes")],
)
def test_an_axis_that_does_not_count_steps_says_so(found, header, unit):
    [run] = found({"log.csv": table(header, *([n, n] for n in range(20)))})
    assert (run.step_unit, run.scores["max"]) == (unit, 19)


def test_evaluations_at_earlier_steps_and_other_counters_take_nothing_back():
    rows = [
        *({"step": 100 * n, "train_return": n} for n in range(1, 21)),
        *({"step": 500 * n, "eval_return": n} for n in range(1, 5)),
        *({"step": n % 3, "loss": n} for n in range(6)),
        {"update": 1, "entropy": 2},
    ]
    series, warnings = read_in_pieces({"metrics.jsonl": jsonl(*rows)})
    assert ({key: len(points) for key, points in series.items() if key != "update"}, warnings) == (
        {"train_return": 20, "eval_return": 4, "loss": 6, "entropy": 1},
        [],
    )


def test_a_run_from_start_run_never_loses_a_point(found, curve):
    config = {"format_version": 1, "versions": {}, "source": "start_run"}
    rows = [{"step": step, "train_return": place} for place, step in enumerate([10, 50, 90, 50, 10])]
    [run] = found({"a/config.json": config, "a/metrics.jsonl": jsonl(*rows)})
    assert curve(run) == [(10, 0), (10, 4), (50, 1), (50, 3), (90, 2)]


def test_nor_does_it_if_its_settings_arrive_after_its_rows(found, curve):
    found({"a/metrics.jsonl": jsonl(*({"step": step, "train_return": 1} for step in (10, 50, 90, 50, 10)))})
    [run] = found({"a/config.json": {"format_version": 1, "versions": {}, "source": "start_run"}})
    assert ([step for step, _ in curve(run)], run.warnings) == ([10, 10, 50, 50, 90], [])


def test_a_script_that_is_launched_again_makes_another_run_and_the_first_keeps_its_id(found):
    first = table("step,reward", *([step, 1] for step in STEPS))
    [before] = found({"a/log.csv": first, "a/config.json": {"lr": 1}})
    earlier, later = found({"a/log.csv": first + first.replace(",1\n", ",2\n")})
    assert (earlier.id, earlier.scores["final"], later.scores["final"]) == (before.id, 1, 2)
    assert (earlier.params, later.params) == ({"lr": 1, "launch": 1}, {"lr": 1})


def test_a_last_row_at_step_zero_is_not_a_run(found):
    [run] = found({"log.csv": table("step,reward", *([10 * n, 1] for n in range(1, 7)), [0, 99])})
    assert (run.scores["final"], run.params, "line 8 starts again" in run.warnings[0]) == (1, {}, True)


def test_a_table_that_was_sorted_by_something_else_loses_no_row():
    steps = [70, 10, 90, 30, 20, 80, 50, 40, 60, 5]
    series, warnings = read_in_pieces({"log.csv": table("step,reward", *([step, step] for step in steps))})
    assert (series["reward"], warnings) == ([(step, step) for step in sorted(steps)], [])


@pytest.mark.parametrize("header", ["step,reward", "step,reward,episode"])
@pytest.mark.parametrize(
    "steps",
    [
        [25, 18, *range(100, 2000, 100)],
        [40, 95, 60, *range(200, 2000, 100)],
        [*range(100, 1000, 100), 1100, 1000, 1200, 1300, 1400, 1600, 1500, 1700, 1800],
    ],
)
def test_episodes_that_are_reported_slightly_out_of_order_are_all_kept(header, steps):
    text = table(header, *([step, step, n][: header.count(",") + 1] for n, step in enumerate(steps)))
    series, warnings = read_in_pieces({"log.csv": text}, [("log.csv", cut) for cut in range(30, 250, 20)])
    assert (series["reward"], warnings) == ([(step, step) for step in sorted(steps)], [])


def test_evaluations_that_end_out_of_order_are_kept_while_a_resume_still_replaces_training():
    rows = [
        *({"step": step, "eval_return": 1} for step in (10, 50, 40, 70, 60, 80)),
        *({"step": step, "train_return": place} for place, step in enumerate((10, 50, 60, 50, 60))),
    ]
    series, _ = read_in_pieces({"metrics.jsonl": jsonl(*rows)})
    assert (len(series["eval_return"]), series["train_return"]) == (6, [(10, 0), (50, 3), (60, 4)])


def test_each_workers_own_count_is_not_a_length(found, curve):
    steps = [(worker, (100 - 30 * worker) * n) for n in range(1, 9) for worker in (0, 1)]
    rows = [[episode, worker, step, 1] for episode, (worker, step) in enumerate(steps)]
    [run] = found({"log.csv": table("episode,worker,step,reward", *rows)})
    assert (run.step, len(curve(run))) == (800, 16)


@pytest.mark.parametrize("header", ["episode,frames,reward", "iteration,timesteps,reward"])
def test_lengths_by_other_names_are_summed(found, header):
    [run] = found({"log.csv": table(header, *([n, 100 + n % 2, n] for n in range(20)))})
    assert run.step == 2010


def test_evaluation_episodes_add_no_steps(found, curve):
    rows = [[0, "train", 30, 1], [1, "train", 10, 2], [1, "eval", 500, 9], [2, "train", 20, 3]]
    [run] = found({"log.csv": table("episode,phase,steps,reward", *rows)})
    assert (curve(run), curve(run, "eval_return")) == ([(30, 1), (40, 2), (60, 3)], [(40, 9)])


def test_the_sum_so_far_in_an_episode_is_not_its_return(found, curve):
    rows = [[n, step, 2, 2 * step + 2] for n, length in enumerate([4, 6, 3]) for step in range(length)]
    [run] = found({"log.csv": table("episode,step,reward,total_reward", *rows)})
    assert curve(run) == [(5, 8), (11, 12)]


def test_episodes_that_are_numbered_within_each_epoch_are_one_run(found, curve):
    rows = [[epoch, episode, epoch] for epoch in range(3) for episode in range(1, 9)]
    [run] = found({"log.csv": table("epoch,episode,reward", *rows)})
    assert (curve(run), run.warnings) == ([(n + 1, n // 8) for n in range(24)], [])


def test_a_return_that_comes_late_may_have_a_step_of_its_own(found, curve):
    rows = [*({"step": n, "loss": 1} for n in range(700)), *({"episode": n, "return": 5} for n in (0, 1))]
    [run] = found({"a/metrics.jsonl": jsonl(*rows)})
    assert (curve(run), run.step_unit, run.warnings) == ([(0, 5), (1, 5)], "episodes", [])
