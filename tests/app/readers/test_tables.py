"""Which runs a table holds, and which of its columns are their steps and returns."""

import errno
import json
import os

import pytest

from foreign import jsonl, read_in_pieces, table, write_files
from rlboard.app.readers import tables
from rlboard.app.readers.formats import tail
from rlboard.app.readers.protocol import Keys
from rlboard.naming.names import meaning_of

STEPS = (10, 20, 30)


def by_group(runs):
    groups = {}
    for run in runs:
        groups.setdefault(run.group, []).append(run.scores["final"])
    return sorted(map(sorted, groups.values()))


@pytest.mark.parametrize("order", ["by run", "by step"])
@pytest.mark.parametrize("column", ["algorithm", "Agent", "variant", "learning rate"])
def test_a_table_with_a_seed_and_a_configuration_holds_a_run_for_each_pair(found, order, column):
    rows = [
        [step, seed, name, 100 * number + 10 * seed + step / 10]
        for number, name in enumerate(["0.1", "0.01"] if column == "learning rate" else "ab")
        for seed in (1, 2)
        for step in STEPS
    ]
    rows = sorted(rows) if order == "by step" else rows
    runs = found({"curves.csv": table(f"step,seed,{column},reward", *rows)})
    assert by_group(runs) == [[13, 23], [113, 123]]
    assert (sorted(run.seed for run in runs), [run.warnings for run in runs]) == ([1, 1, 2, 2], [[]] * 4)


@pytest.mark.parametrize("seeds", [[(1, 2), (1, 2)], [(1, 2), (3, 4)]], ids=["same seeds", "other seeds"])
@pytest.mark.parametrize("length", [3, 400])
def test_a_parameter_is_found_however_far_down_it_first_changes(found, seeds, length):
    rows = [
        [rate, seed, f"host{seed}{rate}", 10 * step, 1 / rate + seed % 2]
        for rate, own in zip((0.1, 0.01), seeds, strict=True)
        for seed in own
        for step in range(1, length + 1)
    ]
    runs = found({"sweep.csv": table("lr,seed,machine,step,reward", *rows)})
    assert by_group(runs) == [[10, 11], [100, 101]]
    assert [run.params for run in runs] == [{"lr": 0.1}] * 2 + [{"lr": 0.01}] * 2


@pytest.mark.parametrize(
    "text",
    [
        table("step,seed,reward", *([step, 7 * step, 1] for step in STEPS)),
        table("step,task,reward", [10, "easy", 1], [20, "easy", 1], [30, "hard", 1]),
        table("step,env,reward", [10, 0, 1], [10, 1, 1], [30, 0, 1], [30, 1, 1]),
        table("step,episode,reward", *([step, episode, 1] for step in STEPS for episode in (0, 1))),
    ],
    ids=["a seed for each episode", "a curriculum", "parallel environments", "episodes of each evaluation"],
)
def test_what_changes_within_one_run_does_not_split_it(found, text):
    assert [(run.step, run.scores["final"], run.warnings) for run in found({"a/log.csv": text})] == [
        (30, 1, [])
    ]


TIED = [256 * (1 + episode // 3) for episode in range(60)]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("seed", range(60)),
        ("task", ["easy"] * 31 + ["hard"] * 29),
        ("model", [f"at_{step}.pt" for step in TIED]),
    ],
)
def test_tied_steps_do_not_make_runs_of_a_runs_stages(found, curve, column, values):
    [run] = found({"a/log.csv": table(f"step,{column},reward", *zip(TIED, values, range(60), strict=True))})
    assert (curve(run), run.warnings) == (list(zip(TIED, range(60), strict=True)), [])


def test_each_seed_may_have_a_curriculum(found, curve):
    rows = [
        [seed, step, "easy" if step < 30 else "hard", seed] for seed in (1, 2) for step in range(0, 60, 10)
    ]
    runs = found({"a/log.csv": table("seed,step,task,reward", *rows)})
    assert [(run.seed, len(curve(run))) for run in runs] == [(1, 6), (2, 6)]


@pytest.mark.parametrize("column", ["algorithm", "env"])
def test_final_scores_at_rising_budgets_are_not_stages(found, column):
    rows = [[name, seed, step, step + seed] for name, step in (("a", 100), ("b", 1000)) for seed in (1, 2)]
    assert by_group(found({"a/log.csv": table(f"{column},seed,step,reward", *rows)})) == [
        [101, 102],
        [1001, 1002],
    ]


@pytest.mark.parametrize(
    ("training", "other"),
    [
        ({}, {"loss": 1, "model": "actor"}),
        ({}, {"eval_return": 1, "seed": 1000}),
        ({"env": "maze"}, {"eval_return": 1, "env": "large maze"}),
    ],
)
def test_labels_of_losses_and_evaluations_do_not_split_the_training(found, curve, training, other):
    rows = [{"step": step} | row for step in STEPS for row in (training | {"return": 5}, other)]
    [run] = found({"a/metrics.jsonl": jsonl(*rows)})
    assert curve(run) == [(step, 5) for step in STEPS]


def test_the_seeds_of_one_runs_evaluation_episodes_are_not_runs(found, curve):
    episodes = table("step,seed,return", *([10, seed, seed] for seed in (100, 102)))
    [run] = found({"a/train.csv": table("step,return", [10, 1]), "a/eval.csv": episodes})
    assert (curve(run, "eval_return"), run.seed) == ([(10, 100), (10, 102)], None)
    both = found({"b/train.csv": episodes, "b/eval.csv": episodes})[1:]
    assert [(run.seed, curve(run, "eval_return")) for run in both] == [(n, [(10, n)]) for n in (100, 102)]


def test_a_name_that_is_spelt_in_two_ways_is_pointed_out(found):
    runs = found({"log.csv": table("step,agent,reward", [1, "alpha", 1], [1, "b", 1], [2, "Alpha.", 1])})
    assert runs[0].warnings == ["log.csv has both 'Alpha.' and 'alpha', which are taken to be different runs"]


def test_a_label_that_is_written_once_holds_for_the_rows_below(found):
    rows = [[seed if step == 10 else "", step, seed] for seed in (1, 2) for step in STEPS]
    assert by_group(found({"log.csv": table("seed,step,reward", *rows)})) == [[1, 2]]


def test_tables_in_different_folders_are_different_experiments(found):
    files = {
        f"{name}/log.csv": table("step,seed,env,reward", [1, seed, "E", seed])
        for seed, name in enumerate("ab")
    }
    assert by_group(found(files)) == [[0], [1]]


def test_a_file_for_each_seed_takes_its_evaluations_with_it(found, curve):
    files = {
        f"{name}_seed{seed}_{phase}.csv": table("step,reward", [1, value + seed + bonus])
        for name, value in (("wide", 10), ("narrow", 20))
        for seed in (1, 2)
        for phase, bonus in (("train", 0), ("eval", 100))
    }
    runs = found(files)
    assert by_group(runs) == [[111, 112], [121, 122]]
    assert [curve(run)[0][1] for run in runs] == [21, 22, 11, 12]


@pytest.mark.parametrize("folder", ["sac", "mine"])
def test_a_file_for_each_task(found, folder):
    text = table("step,reward,seed", [1, 1, 1], [1, 2, 2])
    runs = found({f"{folder}/{task}.csv": text for task in ("walker-walk", "cheetah-run")})
    assert [(run.env, run.seed) for run in runs] == [
        (env, n) for env in ("cheetah-run", "walker-walk") for n in (1, 2)
    ]


def test_a_column_for_each_run(found):
    names = [
        f"{run} - charts/episodic_return{end}" for run in ("red-1", "a - b") for end in ("", "__MIN", "__MAX")
    ]
    exported = table(",".join(["Step", *names]), [5, 1, 1, 1, "", "", ""], [9, 2, 2, 2, 7, 7, 7])
    runs = found({"w/export.csv": exported, "s/returns.csv": table("step,seed_0,seed_1", [1, 3, 4])})
    assert by_group(runs) == [[2], [3, 4], [7]]


@pytest.mark.parametrize(
    "text",
    [
        table("step,phase,reward", [1, "train", 2], [1, "eval", 3]),
        table("step,metric,value", [1, "reward", 2], [1, "eval/reward", 3], [1, "loss", 9]),
    ],
    ids=["phases", "long"],
)
def test_training_and_evaluation_in_one_column_are_kept_apart(text):
    series, warnings = read_in_pieces({"log.csv": text})
    assert (series["train_return"], series["eval_return"], warnings) == ([(1, 2)], [(1, 3)], [])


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


def test_files_with_the_same_columns_never_hide_one_another(found):
    files = {f"a/{name}.csv": table("step,success", [1, 1]) for name in ("left", "right")}
    files |= {f"b/{name}.csv": table("step,loss", [1, 1]) for name in ("actor", "critic")}
    runs = found(files | {"b/reward.csv": table("step,reward", [1, 1])})
    assert [run.keys for run in runs] == [
        ["success"],
        ["success"],
        ["actor/loss", "critic/loss", "reward", "train_return"],
    ]


def test_the_file_with_the_return_is_read_however_many_others_there_are(found):
    losses = {f"a/loss_{number}.csv": table(f"step,loss{number}", [1, 0]) for number in range(19)}
    [run] = found(losses | {"a/reward.csv": table("step,reward", [1, 5])})
    assert (run.scores["final"], len(run.keys)) == (5, 21)


def test_past_the_limit_of_tables_those_named_for_results_come_first(found, skipped, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLES", 3)
    files = {f"{number}.json": "{}" for number in range(9)}
    files |= {f"loss_{number}.csv": table(f"step,loss{number}", [1, 0]) for number in range(3)}
    [run] = found(files | {"reward.csv": table("step,reward", [1, 5])})
    assert (run.scores["final"], skipped()) == (5, {"loss_2.csv": "only 3 tables of a folder are read"})


@pytest.mark.parametrize(
    ("files", "metric"),
    [
        ({"run-PPO_1-tag-rollout_ep_rew_mean.csv": "Wall time,Step,Value\n1.7e9,10,5\n"}, "train_return"),
        ({"environment.csv": "1,10,5\n", "loss.csv": "1,10,0.1\n", "params.json": "{}"}, "eval_return"),
        ({"scalars/eval/reward.csv": "10,5\n"}, "eval_return"),
        ({"scores.txt": "steps\tepisodes\tmean\tmedian\tstdev\n10\t2\t5\t4\t1\n"}, "eval_return"),
        ({"run-a-tag-charts_episodic_return (1).json": "[[1.7e9, 10, 5]]"}, "train_return"),
        (
            {
                f"checkpoint-{n}/trainer_state.json": {"log_history": [{"step": n, "reward": n / 2}]}
                for n in (4, 10)
            },
            "train_return",
        ),
        ({"trainer_state.json": json.dumps({"log_history": [{"step": 10, "reward": 5}]})}, "train_return"),
        ({"results.json": json.dumps({"timesteps": [10], "eval_returns": [[4, 6]]})}, "eval_return"),
        ({"eval.csv": "step,episode_reward\n10,5\n"}, "eval_return"),
        ({"progress.txt": "Epoch\taverage-episode-return\ttotal-env-interacts\n0\t5\t10\n"}, "train_return"),
    ],
    ids=[
        "tensorboard",
        "d3rlpy",
        "torchrl",
        "pfrl",
        "tensorboard json",
        "checkpoints",
        "trl",
        "lists",
        "eval.csv",
        "hyphens",
    ],
)
def test_other_shapes_of_file(found, files, metric):
    [run] = found({f"a/{name}": text for name, text in files.items()})
    assert (run.metric, run.step, run.scores["final"], run.warnings) == (metric, 10, 5, [])


def test_whatever_looks_like_a_log_and_is_not_read_is_named(found, skipped, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES_WITHOUT_RETURN", 100)
    files = {
        "mine.csv": ("tick,gain\n1,2\n", "none of its columns"),
        "sensor.csv": (table("step,volts", *[[1, 2]] * 50), "it is over"),
        "buffer.csv": ("step,obs,action,reward\n1,2,3,4\n", "transitions"),
        "curves.npy": ("", "NumPy array"),
        "rewards.pkl": ("", "pickles are never loaded"),
        "results.xlsx": ("", "spreadsheets"),
        "train.log": ("step: 1, reward: 2\nstep: 2, reward: 3\n", "not a table"),
        "atari.json": ('[{"Iteration": 1, "Value": 2}]', "lacks a known step or a known return"),
        "numbers.csv": ("1,2\n3,4\n", "no header"),
        "export.csv": ("Name,State,Created,Runtime,reward,step\na,finished,x,1,2,3\n", "table of runs"),
        "run1.dat": ("tick gain\n1 2\n3 4\n5 6\n", "none of its columns"),
        "log.csv.gz": ("", "compressed"),
    }
    assert (
        found(
            {name: text for name, (text, _) in files.items()}
            | {"model.pkl": "", "notes.txt": "Try 2 seeds,\nthen 5.\n"}
        )
        == []
    )
    assert skipped().keys() == files.keys()
    assert all(cause in skipped()[name] for name, (_, cause) in files.items())


@pytest.mark.parametrize("failing", ["mine.csv", "config.json"])
def test_a_disk_error_in_looking_at_a_table_or_its_settings_passes(found, tmp_path, monkeypatch, failing):
    files = {"a/mine.csv": table("step,reward", [1, 5]), "a/config.json": {"lr": 1}, "a/videos/x": ""}
    for path in write_files(tmp_path / "runs", files).rglob("*"):
        os.utime(path, (1.7e9, 1.7e9))
    real_open = os.open

    def open_or_fail(path, *arguments, **options):
        if str(path).endswith(failing):
            raise OSError(errno.EIO, "Input/output error")
        return real_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_or_fail)
        assert all("Input/output error" in run.warnings[0] for run in found({}))
    assert [(run.params, run.scores["final"], run.warnings) for run in found({})] == [({"lr": 1}, 5, [])]


def test_the_user_can_name_every_column(found, index, tmp_path):
    rows = [[1, 1, "x", "maze", 5], [1, 2, "x", "maze", 7], [1, 1, "y", "maze", 9]]
    assert found({"a/t.csv": table("tick,draw,kind,world,gain", *rows), "b/t.csv": "3,4\n5,6\n"}) == []
    index.choices.replace(
        {
            str(tmp_path / "runs/a"): Keys("tick", "gain", "draw", "kind", "world"),
            str(tmp_path / "runs/b/t.csv"): Keys("row", "2", env_name="pole"),
        }
    )
    runs = found({})
    assert by_group(runs) == [[5, 7], [6], [9]]
    assert [(run.env, run.seed, run.step) for run in runs[2:]] == [("maze", 1, 1), ("pole", None, 2)]


@pytest.mark.parametrize(
    ("canonical", "names"),
    [
        ("train_return", "Total Reward,avg-return,ep_rew,charts/episodic_return,train/reward,mean_score"),
        ("eval_return", "test/reward,Eval Mean Reward,evaluation/Returns Mean,val_return,test_return_mean"),
        (None, "reward_std,max_reward,score,train/ret,intrinsic_reward,reward_loss,Train/mean_reward/time"),
    ],
)
def test_which_names_are_returns(canonical, names):
    for name in names.split(","):
        assert (meaning_of(name) and meaning_of(name).canonical) == canonical, name
