"""Which runs a table holds."""

import pytest

from foreign import by_group, jsonl, read_in_pieces, table

STEPS = (10, 20, 30)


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
