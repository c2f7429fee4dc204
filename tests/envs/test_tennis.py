from types import SimpleNamespace

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from rlboard import make_env
from rlboard.envs.tennis import SCALE, Body, Tennis, scripted_action
from rlboard.trainer.evaluation import play

STILL = {"left": (0, 0), "right": (0, 0)}


def test_pettingzoo_accepts_it():
    parallel_api_test(make_env("rlboard/Tennis-v0"), num_cycles=200)
    parallel_seed_test(Tennis)


def test_it_is_neither_trivial_nor_impossible():
    env, random = make_env("rlboard/Tennis-v0"), np.random.default_rng(0)

    def score(choose, episodes):
        player = SimpleNamespace(reset=lambda: None, act=lambda observation, _: choose(observation))
        return np.mean([episode.score for episode in play(player, env, episodes, seed=0)])

    assert 0 < score(lambda _: random.uniform(-1, 1, 2), 300) < 0.05
    assert score(scripted_action, 5) > 1


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize(
    ("ball", "racket_x", "own", "other"),
    [
        ((-3, 2), -7, -0.01, 0),  # dropped
        ((-3, 2), -3, 0.1, -0.01),  # over, and the other lets it drop
        ((-7, 2), -7, -0.01, 0),  # short
        ((-0.1, 1.3), -0.5, -0.01, 0),  # into the net
    ],
)
def test_the_rules_are_the_same_for_both_sides(mirror, ball, racket_x, own, other):
    assert rally(mirror, Body(mirror * ball[0], ball[1]), racket_x, (0, 0)) == pytest.approx((own, other))


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_ball_that_lands_out_is_the_hitters_fault(mirror):
    assert rally(mirror, Body(mirror * -2.5, 1), -3, (1, 1)) == pytest.approx((0.09, 0))


def rally(mirror, ball, racket_x, first_action):
    env, (own, other) = Tennis(), ("left", "right")[::mirror]
    env.reset(seed=0)
    env.ball, env.rackets = ball, [Body(racket_x, 0.5), Body(-8, 0.5)][::mirror]
    rewards = [env.step(STILL | {own: first_action})[1]]
    while env.agents:
        rewards.append(env.step(STILL)[1])
    return tuple(sum(each[player] for each in rewards) for player in (own, other))


def test_each_player_sees_three_mirrored_frames():
    env = Tennis(max_cycles=1)
    before, _ = env.reset(seed=0)
    after, _, terminated, truncated, _ = env.step({"left": (1, 0), "right": (1, 1)})
    assert (terminated["left"], truncated["left"], env.agents) == (False, True, [])
    left, right = (after[player].reshape(3, 8) * SCALE for player in ("left", "right"))
    assert np.array_equal(after["left"][:16], before["left"][8:])
    assert left[:, 4:] == pytest.approx(right[:, 4:] * [-1, 1, -1, 1])
    # After a tenth of a second: 7 m/s toward the net, and a jump of 0.45 m less 0.049 m of falling.
    assert right[2, :4] == pytest.approx([right[1, 0] + 0.7, 0.901, 7, 3.52], abs=1e-5)


def test_it_draws_the_ball_where_it_is(monkeypatch):
    env = make_env("rlboard/Tennis-v0", render_mode="rgb_array")
    env.reset(seed=0)
    env.ball = Body(5, 4)
    picture = env.render()
    assert (picture.shape, picture.dtype) == ((288, 640, 3), np.uint8)
    assert np.argwhere((picture == (170, 190, 0)).all(axis=-1)).mean(axis=0) == pytest.approx([128, 480])

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    shown = Tennis(render_mode="human")
    shown.reset(seed=0)
    env.reset(seed=0)
    assert np.array_equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), env.render())
    shown.close()
