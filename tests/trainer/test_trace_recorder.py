"""The columns of a trace."""

import datetime

import numpy as np

from rlboard.traces import column_names, trace_csv
from rlboard.trainer.envs.episodes import Episode, Step
from rlboard.trainer.playing.trace_recorder import TraceRecorder


def record(*steps, recorder=None):
    """Each of `steps` is a `Step`, or a list of those that are taken at once."""
    recorder = recorder or TraceRecorder()
    for together in steps:
        recorder.before_step()
        for step in together if isinstance(together, list) else [together]:
            recorder.on_step(step)
    return recorder.take(4, 99, Episode(0, len(steps), False))


def csv_lines(*episodes):
    return "".join(trace_csv(episodes)).splitlines()


def test_values_are_named_by_key_and_index_and_missing_ones_are_empty():
    observation = {"at": np.float32([[0.1, 2]]), "price": np.float32([3.5]), "hand": (np.int64(7), True)}
    info = {"day": datetime.date(2024, 2, 29), "costs": {"fuel": np.float32(0.3)}, "mode": "=buy"}
    traced = record(
        Step(observation, np.array([1, 0]), -1.5, {"late": None}),
        Step(observation, np.array([0, 1]), 2, info | {"late": float("nan")}),
    )
    assert csv_lines(traced) == [
        "episode,step,observation/at/0/0,observation/at/0/1,observation/price,observation/hand/0,"
        "observation/hand/1,action/0,action/1,reward,info/day,info/costs/fuel,info/mode,info/late",
        "4,0,0.1,2.0,3.5,7,1,1,0,-1.5,,,,",
        "4,1,0.1,2.0,3.5,7,1,0,1,2.0,2024-02-29,0.3,'=buy,",
    ]
    assert traced.left_out == {}


def test_episodes_with_different_keys_share_their_columns():
    first, second = record(Step(0, 1, 1, {"a": 5})), record(Step(2, 0, 0, {"b": 6}))
    assert csv_lines(first, second)[1:] == ["4,0,0,1,1.0,5,", "4,0,2,0,0.0,,6"]


def test_players_who_act_at_once_share_a_step_and_an_opponents_move_takes_none():
    traced = record([Step(0, 1, 1, {}, "left"), Step(0, 0, 2, {}, "right")], [], Step(1, 1, 3, {}, "left"))
    assert list(traced.rows(["step", "player", "reward"])) == [
        (0, "left", 1),
        (0, "right", 2),
        (1, "left", 3),
    ]


def test_what_is_left_out_is_named_with_its_cause():
    observation = {"camera": np.zeros((7, 7, 3), np.uint8), "lidar": np.zeros(257), "speed": 2}
    info = {"sim": object(), "log": "x" * 201, "a/b": 1, "a": {"b": 2}}
    traced = record(Step(observation, 0, 0, info))
    assert column_names([traced])[2:] == ["observation/speed", "action", "reward", "info/log", "info/a/b"]
    assert traced.left_out == {
        "observation/camera": "it is an image, of shape (7, 7, 3)",
        "observation/lidar": "it has 257 values, and the limit is 256",
        "info/sim": "it is of type object, and not numbers or text",
        "the end of info/log": "text is cut at 200 characters",
        "a second info/a/b": "another key gives the same name",
    }


def test_too_many_columns_cost_the_observation_and_not_the_reward():
    traced = record(Step([np.zeros(256), np.zeros(256)], 0, 1, {"cost": 2}))
    assert len(traced.columns) == 512
    assert list(traced.rows(["reward", "info/cost"])) == [(1, 2)]
    assert list(traced.left_out) == ["the rest of observation"]


def test_credentials_in_info_are_hidden():
    info = {"source": "feed with hunter2hunter2", "password": "other"}
    traced = record(Step(0, 0, 0, info), recorder=TraceRecorder(frozenset({"hunter2hunter2"})))
    assert list(traced.rows(["info/source", "info/password"])) == [("feed with [hidden]", "[hidden]")]


def test_an_episode_over_the_limit_is_not_given_in_part():
    recorder, step = TraceRecorder(max_values=8), Step(0, 0, 0, {})
    assert record(step, step, step, recorder=recorder) is None
    assert record(step, step, recorder=recorder).values == 8
