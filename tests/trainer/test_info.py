"""Metrics from `info`, best weights chosen on them, the test's episodes, and the rules of `stop`."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from harness import new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from info_envs import Shop
from rlboard.app.index.index import Index
from rlboard.envs.tennis import Tennis
from rlboard.errors import InvalidInput
from rlboard.rundir.checkpoints import CheckpointStore, read_index
from rlboard.rundir.commands import add_command
from rlboard.rundir.episodes import read_episodes
from rlboard.rundir.status import read_status
from rlboard.spec.measures import Criterion
from rlboard.trainer.envs.info_values import InfoKeys
from rlboard.trainer.evaluation import play
from rlboard.trainer.run.loop import Stopped

BUYER = SimpleNamespace(reset=lambda: None, act=lambda observation, player=None: 1)
FEW = {"every": 40, "episodes": 2, "validation_episodes": 2}


def shop(evaluation=None, **fields):
    spec = {"env": "Shop-v0", "algorithm": "a2c", "steps": 200, "log_every": 20, "backend": "torch"}
    params = {"n_envs": 1, "n_steps": 20, "net_arch": []}
    return spec | {"params": params, "evaluation": FEW | (evaluation or {"test_episodes": 2})} | fields


@pytest.mark.parametrize(("rule", "value"), {"last": 4, "sum": 10, "mean": 2.5, "min": 1, "max": 4}.items())
def test_a_rule_makes_an_episodes_value(rule, value):
    for episode in play(BUYER, Shop(), 2, 0, info_rules={"time": rule}):
        assert episode.info == {"cost": 2, "time": value, "day": 0}


def test_each_step_can_be_watched():
    steps = []
    list(play(BUYER, Shop(), 1, 0, on_step=steps.append))
    seen = [(step.observation[0], step.action, step.reward, step.info["time"]) for step in steps]
    assert seen == [(0, 1, 1, 1), (1, 1, 1, 2), (2, 1, 1, 3), (3, 1, 1, 4)]


def test_players_values_are_averaged():
    class Billed(Tennis):
        def step(self, actions):
            *result, _ = super().step(actions)
            return *result, {side: {"bill": 1 + 2 * self.possible_agents.index(side)} for side in actions}

    still = SimpleNamespace(reset=lambda: None, act=lambda observation, player: np.zeros(2, np.float32))
    [episode] = play(still, Billed(), 1, 0, info_rules={"bill": "sum"})
    assert episode.info == {"bill": 2 * episode.length}


def test_what_is_not_recorded_is_told():
    keys = InfoKeys({"late": "sum"})
    values = keys.admit({"odd": np.nan} | {f"key{number}": 1.0 for number in range(40)} | {"late": 2.0})
    assert list(values) == [*(f"key{number}" for number in range(30)), "late"]
    assert keys.measures({}) == {"info/late": 0}
    assert [("only 32 keys" in text, "'odd'" in text) for text in keys.warnings()] == [(1, 0), (0, 1)]


def test_the_test_plays_each_option_once_and_keeps_its_episodes(tmp_path):
    options = [{"day": day} for day in (1, 2, 4, 9)]
    folder = train_here(tmp_path, shop({"test_options": options}, info={"time": "sum"}))
    last = read_rows(folder)[-1]
    assert (last["train_info/time"], last["eval_info/time"], last["test_info/time"]) == (10, 10, 10)
    assert (last["test_info/day"], last["test_success_rate"]) == (4, 0.5)
    best = read_index(folder).find("best")
    episodes = read_episodes(folder, "test", best)
    assert [(each.options, each.length, each.measures["success_rate"]) for each in episodes] == list(
        zip(options, [4] * 4, [1, 0, 0, 1], strict=True)
    )
    assert len(read_episodes(folder, "validation", best)) == 2
    assert read_status(folder).warnings == []
    with closing(Index(folder.parent)) as index:
        index.scan()
        assert [run.best.test_means["success_rate"] for run in index.runs()] == [0.5]


def test_a_wrong_option_fails_the_run_at_once(tmp_path):
    with pytest.raises(KeyError) as failure:
        train_here(tmp_path, shop({"test_options": [{"day": 1}, {"dya": 2}]}))
    assert failure.value.__notes__ == ["during a reset with evaluation.test_options.1"]


def test_a_key_that_never_comes_is_told(tmp_path):
    folder = train_here(tmp_path, shop({"rank_by": "eval_info/cots"}, info={"cots": "sum"}, steps=40))
    missing, fallback = read_status(folder).warnings
    assert "'cots'" in missing
    assert "the nearest is 'cost'" in missing
    assert "on the return" in fallback
    assert "eval_info/cots" not in read_rows(folder)[-1]


def test_the_lowest_is_kept_and_the_return_breaks_ties(tmp_path):
    store = CheckpointStore(tmp_path, criterion=Criterion("eval_info/cost", "min"))
    for step, (score, cost) in enumerate([(9, 5), (2, 1), (1, 1), (3, 2), (8, 7)]):
        store.save(step, b"weights", score, eval_means={"info/cost": cost})
    assert [kept.step for kept in store.finalists()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("stop", "step"), [({"at_score": 4}, 40), ({"patience": 2}, 120), ({"max_seconds": 1e-9}, 1)]
)
def test_a_rule_ends_the_run_with_a_test(tmp_path, stop, step):
    spec = shop({"rank_by": "eval_info/time", "goal": "min", "test_episodes": 1}, stop=stop)
    spec["params"]["learning_rate"] = 1e-9
    folder = train_here(tmp_path, spec)
    last = read_rows(folder)[-1]
    assert (last["step"], last["test_info/time"], [read_status(folder).stop_reason]) == (step, 4, list(stop))
    add_command(folder, "extend", steps=step + 50)
    assert read_rows(train_in(folder))[-1]["step"] == step + 50


def test_resuming_keeps_sums_and_patience(tmp_path):
    spec = shop(info={"cost": "sum"}, stop={"patience": 2})
    whole, folder, calls = train_here(tmp_path, spec), new_folder(tmp_path, spec), iter(range(10**6))
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 111)
    assert rows_without_times(train_in(folder)) == rows_without_times(whole)
    assert weights_of(folder) == weights_of(whole)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (shop({"rank_by": "test_return"}), "evaluation.rank_by"),
        (shop({"goal": "min", "every": 0}), "evaluation.goal"),
        (shop({"test_options": [{}], "test_episodes": 2}), "evaluation.test_episodes"),
        (shop({"every": 0}, stop={"patience": 1}), "stop.patience"),
        (shop({"rank_by": "eval_success_rate"}, stop={"at_score": 95}), "stop.at_score"),
        (shop(info={"cost": "total"}), "info.cost"),
    ],
)
def test_refusals(tmp_path, spec, field):
    with pytest.raises(InvalidInput, match=f"^{field}: "):
        new_folder(tmp_path, spec)
