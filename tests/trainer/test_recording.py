import json
import os
import sys
from ctypes.util import find_library

import numpy as np
import pytest
from PIL import Image, ImageSequence
from typer.testing import CliRunner

import rlboard
import toy_envs  # noqa: F401
from harness import cli
from made_weights import weights_file
from rlboard.cli.main import app
from rlboard.trainer.evaluation import play
from rlboard.trainer.playing.gif import END_PAUSE_MS
from rlboard.trainer.playing.video import no_screen


def read_gif(path):
    with Image.open(path) as gif:
        pairs = [
            (np.array(each.convert("RGB")), each.info["duration"]) for each in ImageSequence.Iterator(gif)
        ]
    return tuple(zip(*pairs, strict=True))


def record(folder, env="Counter-v0", model="mlp", **options):
    recording = rlboard.record_policy(weights_file(folder, env, model), folder / "out.gif", **options)
    return recording, *read_gif(recording.path)


def test_every_step_is_shown_at_its_time_and_small_frames_stay_sharp(tmp_path):
    recording, frames, delays = record(tmp_path, width=100)
    assert (recording.width, recording.height, recording.returns) == (96, 72, [10])
    assert delays == (50,) * 10 + (END_PAUSE_MS,)
    assert [frame[0, 0, 0] for frame in frames] == list(range(0, 201, 20))
    assert np.array_equal(frames[3], frames[3][::12, ::12].repeat(12, 0).repeat(12, 1))
    assert set(np.unique(frames[3][12:])) == {0, 255}


@pytest.mark.parametrize(("fps", "length", "most"), [(125, 100, 400), (30, 1001, 20), (20, 9, 2)])
def test_fast_and_long_episodes_skip_frames_and_keep_their_speed_and_end(tmp_path, fps, length, most):
    _, frames, delays = record(tmp_path, env_kwargs={"fps": fps, "length": length}, max_frames=most, width=16)
    assert min(most // 2, 25) <= len(frames) <= most
    assert min(delays) >= 20
    assert sum(delays[:-1]) == pytest.approx(1000 * length / fps, abs=20)
    assert frames[-1][0, 0, 0] == 20 * length % 251


def test_width_height_and_bytes_are_bounded(tmp_path):
    noise = {"fault": "noise", "length": 30, "size": [100, 200]}
    recording, frames, delays = record(tmp_path, env_kwargs=noise, width=100, max_megabytes=0.05)
    assert frames[0].shape == (50, 100, 3)
    assert 20_000 < recording.bytes == os.path.getsize(recording.path) <= 50_000
    assert sum(delays[:-1]) == 1500
    assert record(tmp_path, env_kwargs={"size": [600, 20]}, width=100)[1][0].shape == (150, 5, 3)


@pytest.mark.parametrize(
    ("env", "model"),
    [
        ("CartPole-v1", "mlp"),
        ("LunarLander-v3", "mlp"),
        ("rlboard/CartPoleNoVel-v1", "lstm"),
        ("rlboard/GoNogo-v0", "mpn"),
        ("rlboard/DelayMatchSample-v0", "gru"),
        ("rlboard/PerceptualDecisionMaking-v0", "rnn"),
        ("rlboard/Tennis-v0", "gru"),
    ],
)
def test_it_shows_the_episodes_that_evaluation_plays(tmp_path, env, model):
    recording, frames, _ = record(tmp_path, env, model, episodes=2, seed=3, max_frames=8, width=160)
    policy = rlboard.load_policy(tmp_path / "weights.safetensors")
    assert recording.returns == [episode.score for episode in play(policy, rlboard.make_env(env), 2, 3)]
    assert len(frames) > 2
    assert not np.array_equal(frames[0], frames[-1])


@pytest.mark.slow
@pytest.mark.skipif(not find_library("EGL"), reason="needs libegl1")
def test_the_command_draws_mujoco_with_no_screen(tmp_path):
    weights = weights_file(tmp_path, "InvertedPendulum-v5", kwargs={"width": 64, "height": 64})
    result = cli("record", weights, "--format=json", cwd=tmp_path, DISPLAY="", MUJOCO_GL="")
    assert result.returncode == 0, result.stderr
    frames, _ = read_gif(tmp_path / json.loads(result.stdout)[0]["path"])
    assert frames[0].shape == (448, 448, 3)
    assert not np.array_equal(frames[0], frames[-1])


def test_the_users_drivers_stand_and_nothing_is_left_set(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "osmesa")
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    with no_screen():
        assert (os.environ["MUJOCO_GL"], os.environ["SDL_VIDEODRIVER"]) == ("osmesa", "dummy")
    assert (os.environ["MUJOCO_GL"], os.environ.get("SDL_VIDEODRIVER")) == ("osmesa", None)


@pytest.mark.parametrize(
    ("env", "options", "says"),
    [
        ("Toy-v0", {}, "Toy-v0 cannot be drawn: it does not offer render_mode='rgb_array'"),
        ("Counter-v0", {"env_kwargs": {"fault": "nothing"}}, "does not offer"),
        ("Counter-v0", {"env_kwargs": {"fault": "text"}}, r"render\(\) gave"),
        ("Counter-v0", {"env_kwargs": {"actions": 3}}, "env_kwargs: the actions of Counter-v0 are"),
        ("Counter-v0", {"env_kwargs": {"typo": 3}}, "env_kwargs: .*typo"),
        ("Counter-v0", {"width": 0}, "width: should be"),
        ("Counter-v0", {"max_megabytes": float("nan")}, "max_megabytes: should be"),
        ("CartPole-v1", {}, r"needs pygame.*-m pip install pygame-ce"),
    ],
)
def test_what_cannot_be_drawn_says_why(tmp_path, monkeypatch, env, options, says):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(rlboard.RlboardError, match=says):
        record(tmp_path, env, **options)
    assert not (tmp_path / "out.gif").exists()


def test_env_kwargs_go_over_the_files_own_in_both_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = str(weights_file(tmp_path, "Counter-v0", kwargs={"length": 4, "pay": 2}))
    for command, field, wanted in (("evaluate", "mean_return", 12), ("record", "returns", [12, 12])):
        start = [command, weights, "--episodes=2", "--format=json", "--env-kwargs"]
        assert json.loads(CliRunner().invoke(app, [*start, '{"pay": 3}']).stdout)[0][field] == wanted
        for wrong, says in (
            ("{", "not valid JSON"),
            ("[]", "JSON object"),
            ('{"a": "/b"}', "unexpected keyword argument 'a'"),
        ):
            error = CliRunner().invoke(app, [*start, wrong]).exception
            assert isinstance(error, rlboard.InvalidInput)
            assert says in str(error)
