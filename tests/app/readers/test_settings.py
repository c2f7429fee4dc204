"""Which runs are seeds of one configuration, and which are of one task."""

import pytest

from foreign import table
from rlboard.app.analytics.leaderboard import build_leaderboard, task_results
from rlboard.queries import RunQuery, Scoring

LOG = table("step,reward", [10, 1])


@pytest.fixture
def groups(found):
    def groups(*configs, name="config.json"):
        files = {f"r{number}/{name}": config for number, config in enumerate(configs)}
        runs = found(files | {f"r{number}/log.csv": LOG for number in range(len(configs))})
        return len({run.group for run in runs})

    return groups


@pytest.fixture
def board(index):
    return lambda: build_leaderboard(task_results(index.snapshot(), RunQuery(), Scoring()))


@pytest.mark.parametrize(
    "key", ["dataset_path", "track", "wind_dir", "preset", "load_path", "data_dir", "map_seed"]
)
def test_a_setting_that_may_change_the_result_splits_runs(groups, key):
    assert groups({"lr": 1, "seed": 1, key: "a"}, {"lr": 1, "seed": 2, key: "b"}) == 2


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("log_dir", "a", "b"),
        ("output_path", "a", "b"),
        ("model_path", "out/r0/model.pt", "out/r1/model.pt"),
        ("track", True, False),
        ("run_id", "a", "b"),
        ("logger", {"<Logger at 0x1>": {}}, {"<Logger at 0x2>": {}}),
        ("policy", {"<Net at 0x1>": 1}, {"<Net at 0x2>": 1}),
    ],
)
def test_ids_times_and_places_for_output_do_not(groups, key, first, second):
    assert groups({"lr": 1, "seed": 1, key: first}, {"lr": 1, "seed": 2, key: second}) == 1


@pytest.mark.slow
def test_a_setting_after_a_huge_list_still_counts(groups):
    assert groups(*({"table": [0] * 100_001, "net": {"width": width}} for width in (1, 2))) == 2


def test_an_exponent_in_yaml_is_a_number(groups):
    assert groups("lr: 1e-4\nseed: 1", "lr: 0.0001\nseed: 2", "lr: 1.0E-4\nseed: 3", name="config.yaml") == 1


def test_runs_with_no_fixed_seed_all_count(groups, board):
    assert groups(*[{"env": "E", "lr": 1, "seed": -1}] * 3) == 1
    assert [row.n for row in board().rows] == [3]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".hydra/config.yaml", "task_name: walk\nagent: {name: sac}\nseed: 4", ("walk", "sac", 4)),
        ("config.yaml", "_wandb: {value: {}}\nenv_id: {value: E}\nseed: {value: 4}", ("E", None, 4)),
        ("config.yaml", "task: {name: Ant}\ntrain: {params: {algo: {name: a2c}}}", ("Ant", "a2c", None)),
        (
            "variant.json",
            '{"algorithm": "SAC", "eval_environment_kwargs": {"env_name": "E"}}',
            ("E", "sac", None),
        ),
        (
            "config.json",
            '{"name": "qmix", "env": "sc2", "env_args": {"map_name": "3m"}}',
            ("3m", "qmix", None),
        ),
    ],
    ids=["hydra", "wandb", "rl_games", "rlkit", "pymarl"],
)
def test_where_each_tool_names_the_task(found, name, text, expected):
    [run] = found({f"a/{name}": text, "a/log.csv": LOG})
    assert (run.env, run.algorithm, run.seed) == expected


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("CQL_walker2d-medium-v0_4_20220509013707", ("walker2d-medium-v0", "cql", 4)),
        ("Ant-v4/mine/3/240101-120000", ("Ant-v4", None, 3)),
        ("ppo-hopper/ppo-hopper_s1", ("hopper", "ppo", 1)),
        ("MiniGrid-DoorKey-5x5-v0_ppo_seed2", ("MiniGrid-DoorKey-5x5-v0", "ppo", 2)),
        ("variant", (None, None, None)),
    ],
)
def test_what_a_path_says(found, folder, expected):
    [run] = found({f"{folder}/log.csv": LOG})
    assert (run.env, run.algorithm, run.seed) == expected


def test_equal_settings_with_no_environment_are_not_pooled_across_names(groups):
    names = ["trading-1", "trading-2", "routing-1"]
    assert groups(*({"exp_name": name, "lr": 1, "seed": seed} for seed, name in enumerate(names))) == 2


def test_a_printed_namespace_is_settings(found):
    printed = (
        "train.py --env E\n\nNamespace(algo='ppo', env='E', seed=3, lr=0.001, sizes=[1, 2])\n\nU 1 | F 2\n"
    )
    [run] = found({"a/log.txt": printed, "a/log.csv": LOG})
    assert (run.env, run.algorithm, run.seed, run.params) == ("E", "ppo", 3, {"lr": 0.001, "sizes": [1, 2]})


def test_our_own_runs_that_differ_in_a_setting_of_a_later_release_are_not_pooled(found):
    files = {}
    for number in (1, 2):
        config = {"format_version": 1, "versions": {}, "env": "E", "seed": number, "newer": number}
        files |= {f"{number}/config.json": config, f"{number}/metrics.jsonl": ""}
    assert len({run.group for run in found(files)}) == 2


def test_runs_with_no_environment_are_ranked_together_only_within_one_experiment(found, board):
    names = [
        "maze/fast/seed_0",
        "maze/fast/seed_1",
        "maze/slow/slow_s0",
        "maze/plain",
        "trading/a",
        "trading/b",
    ]
    found({f"{name}/log.csv": LOG for name in names})
    tasks = [row.task for row in board().rows]
    assert sorted(map(tasks.count, set(tasks))) == [2, 3]


def test_a_board_warns_when_its_runs_count_different_things(found, board):
    files = {"a/log.csv": LOG, "b/log.csv": table("episode,reward", [10, 1])}
    found(files | {f"{name}/config.json": {"env": "E", "algo": name} for name in "ab"})
    [warning] = board().warnings
    assert "steps for a" in warning
    assert "episodes for b" in warning


def test_a_number_is_no_place_for_output(found):
    files = {f"{name}/log.csv": "step,reward\n1,1\n" for name in "ab"}
    runs = found(files | {"a/config.json": {"run_dir": 1}, "b/config.json": {"run_dir": -1}})
    assert [run.params for run in runs] == [{"run_dir": 1}, {"run_dir": -1}]
