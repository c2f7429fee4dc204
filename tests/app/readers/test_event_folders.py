"""Which runs a folder of event files holds, with its subfolders."""

import pytest
from torch.utils.tensorboard import SummaryWriter

from foreign import EVENTS, read_in_pieces, scalars


def rising(tag, count, every=100, value=1):
    return [(tag, every * n, value) for n in range(1, count + 1)]


def test_a_second_launch_is_another_run(found, curve):
    files = {
        f"a/{EVENTS}": scalars(*rising("reward", 20), pause=1),
        f"a/{EVENTS}2": scalars(*rising("reward", 5, value=2), start=1.8e9),
    }
    first, second = found(files)
    assert [(len(curve(run)), run.scores["final"]) for run in (first, second)] == [(20, 1), (5, 2)]
    assert first.group != second.group


def test_a_resume_is_not_taken_for_a_launch_because_another_counter_starts_again():
    files = {
        EVENTS: scalars(*rising("loss", 9, every=1), *rising("reward", 9)),
        EVENTS + "2": scalars(("loss", 1, 2), ("reward", 500, 2), start=1.8e9),
    }
    series, warnings = read_in_pieces(files, [(EVENTS, None), (EVENTS + "2", 50)])
    assert (series["reward"], len(series["loss"]), warnings) == (
        [(100, 1), (200, 1), (300, 1), (400, 1), (500, 2)],
        10,
        [],
    )


@pytest.mark.parametrize(
    "later",
    [[("eval/return", 1000, 2)], [("eval/return", 100, 2)], rising("loss", 5, every=1), [("reward", 0, 99)]],
    ids=["an evaluation of a checkpoint", "of the first", "only a loss", "the metric of add_hparams"],
)
def test_a_later_file_that_does_not_train_is_no_launch_and_replaces_nothing(found, curve, later):
    first = [point for tag in ("reward", "eval/return", "loss") for point in rising(tag, 20)]
    [run] = found({f"a/{EVENTS}": scalars(*first), f"a/{EVENTS}2": scalars(*later, start=1.8e9)})
    assert (len(curve(run, later[0][0])), run.warnings) == (20 + len(later), [])


def test_first_episodes_that_are_out_of_order_are_not_several_workers():
    series, warnings = read_in_pieces({EVENTS: scalars(*(("reward", n, 1) for n in (25, 18, 22, 90, 130)))})
    assert (len(series["reward"]), warnings) == (5, [])


def test_one_point_with_no_step_takes_nothing_back():
    series, warnings = read_in_pieces({EVENTS: scalars(*rising("reward", 20), ("reward", 0, 7))})
    assert (len(series["reward"]), series["reward"][-1], warnings) == (21, (2000, 1), [])


@pytest.mark.parametrize("files", ["one", "four"])
def test_workers_with_their_own_counters_keep_every_point(files):
    workers = [scalars(*rising("reward", 10), start=1.7e9 + worker / 10, pause=1) for worker in range(4)]
    written = {
        f"{EVENTS}{n}": data for n, data in enumerate(workers if files == "four" else [b"".join(workers)])
    }
    series, [warning] = read_in_pieces(written)
    assert (len(series["reward"]), "several workers" in warning) == (40, True)


def test_cleanrls_final_episodes_are_its_test(found):
    episodes = [("eval/episodic_return", number, 10 * number) for number in range(10)]
    [run] = found({f"a/{EVENTS}": scalars(*rising("charts/episodic_return", 20), *episodes, pause=1)})
    assert (run.metric, run.scores["final"], run.scores["test"], run.step) == ("train_return", 1, 45, 2000)


def test_a_file_with_profile_in_its_name_is_read(found):
    [run] = found({f"a/{EVENTS}.profiler-box": scalars(("reward", 1, 2)), f"a/{EVENTS}.profile-empty": ""})
    assert run.scores["final"] == 2


def test_two_eval_callbacks_are_two_metrics():
    evaluations = [("eval/mean_reward", step, value) for step in (1, 2) for value in (500, -9)]
    series, _ = read_in_pieces({EVENTS: scalars(*evaluations)}, [(EVENTS, 60)])
    assert (series["eval_return"], series["eval_2/mean_reward"]) == ([(1, 500), (2, 500)], [(1, -9), (2, -9)])


def test_add_scalars_and_add_hparams_are_parts_of_their_run(found, tmp_path):
    for rate in (0.5, 0.25):
        for seed in (1, 2):
            with SummaryWriter(tmp_path / "runs" / f"{rate}-{seed}") as writer:
                for step in (10, 20):
                    writer.add_scalars("reward", {"max": 99, "mean": rate + seed, "min": 0}, step)
                writer.add_hparams({"lr": rate, "seed": seed}, {"reward": 1000})
    runs = found({})
    assert [(run.params["lr"], run.seed, run.scores["final"]) for run in runs] == [
        (rate, seed, rate + seed) for rate in (0.25, 0.5) for seed in (1, 2)
    ]
    assert len({run.group for run in runs}) == 2


def test_runs_below_a_folder_with_a_stray_event_file_stay_runs(found):
    data = scalars(("reward", 1, 1))
    assert len(found({EVENTS: data, f"first/{EVENTS}": data, f"second/{EVENTS}": data})) == 3


@pytest.mark.parametrize("subfolder", ["tb", "summaries", "train"])
def test_a_run_whose_events_are_in_a_subfolder_has_the_id_of_that_subfolder(
    found, index, tmp_path, subfolder
):
    [run] = found({f"a/{subfolder}/{EVENTS}": scalars(("reward", 1, 2)), "a/config.json": {"env": "E"}})
    assert (run.path, run.env, run.id.rpartition("-")[0]) == (str(tmp_path / "runs" / "a"), "E", subfolder)


def test_runs_that_happen_to_be_named_like_parts_of_one_stay_apart(runs):
    names = ["baseline", "tb", "test", "train"]
    assert list(runs({f"{name}/{EVENTS}": scalars(("reward", 1, 1)) for name in names})) == names


def test_train_and_eval_folders_are_one_run(found, curve):
    tag = "Metrics/AverageReturn"
    [run] = found({f"a/train/{EVENTS}": scalars((tag, 5, 1)), f"a/eval/{EVENTS}": scalars((tag, 5, 2))})
    assert (curve(run), curve(run, "eval_return")) == ([(5, 1)], [(5, 2)])


def test_isaac_labs_iterations_and_seconds(found):
    agent = "seed: 3\nnum_steps_per_env: 24\nexperiment_name: anymal\nalgorithm: {class_name: PPO}\n"
    data = scalars(("Train/mean_reward", 2, 1), ("Train/mean_reward/time", 900, 1))
    files = {}
    for weight in (1, 2):
        settings = {
            "params/agent.yaml": agent,
            "params/env.yaml": f"rewards: {{speed: {weight}}}",
            EVENTS: data,
        }
        files |= {f"{weight}/{name}": content for name, content in settings.items()}
    first, second = found(files)
    assert (first.env, first.algorithm, first.seed) == ("anymal", "ppo", 3)
    assert (first.step, first.step_unit, first.group != second.group) == (2, "iterations", True)
