import json
import sys

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from typer.testing import CliRunner

import rlboard
from harness import ROOT, train_here
from made_weights import weights_file
from rlboard.cli.main import app
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.playing import onnx_graph

VECTOR, THREE = spaces.Box(-2, 2, (4,)), spaces.Discrete(3, start=-1)
LOPSIDED = spaces.Box(np.float32([[-0.1, 0], [-3, -1]]), np.float32([[0.2, 5], [-2, 1]]))
OLD = [path for path in sorted(ROOT.glob("tests/formats/*/runs/*/*/best.*")) if "mine-" not in str(path)]


def play_both(weights, target, steps=12, rows=5):
    """The actions, once onnxruntime, with a batch and its own state, has given the policy's."""
    rlboard.export_onnx(weights, target)
    policy, session = rlboard.load_policy(weights), onnxruntime.InferenceSession(target)
    space, taken = policy.observation_space, []
    space.seed(1)
    dtype = np.uint8 if policy.model == "impala" else np.float32
    state = {each.name: np.zeros((rows, each.shape[1]), np.float32) for each in session.get_inputs()[1:]}
    masks = {}
    if policy.masked:
        masks["action_mask"] = np.tri(*state.pop("action_mask").shape, dtype=bool)
    assert list(state) == (["state"] if policy.model in ("rnn", "gru", "lstm", "mpn") else [])
    for _ in range(steps):
        raw = [space.sample() for _ in range(rows)]
        flat = np.array([spaces.flatten(space, each) for each in raw], dtype)
        actions, *after = session.run(None, {"observation": flat, **state, **masks})
        state = dict(zip(state, after, strict=True))
        allowed = masks.get("action_mask", [None] * rows)
        wanted = np.array([policy.act(each, row, mask=allowed[row]) for row, each in enumerate(raw)])
        assert (actions.dtype, actions.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(actions, wanted, atol=1e-4)
        assert all(map(policy.action_space.contains, actions))
        taken.extend(actions)
    return np.array(taken)


@pytest.mark.parametrize("actions", [THREE, LOPSIDED], ids=["discrete", "box"])
@pytest.mark.parametrize("model", ["mlp", "rnn", "gru", "lstm", "mpn", "mpn-frozen"])
def test_each_model_acts_as_its_policy(tmp_path, model, actions):
    weights = weights_file(tmp_path, "E", model, spaces=(VECTOR, actions), activation="relu")
    assert len(np.unique(play_both(weights, tmp_path / "p.onnx"), axis=0)) > 1


@pytest.mark.parametrize("activation", ["gelu", "elu", "leaky_relu"])
def test_each_activation_acts_as_its_policy(tmp_path, activation):
    weights = weights_file(
        tmp_path, "E", "mlp", spaces=(VECTOR, spaces.Box(-9, 9, (2,))), activation=activation
    )
    assert play_both(weights, tmp_path / "p.onnx", steps=2).std(axis=0).min() > 1e-3


@pytest.mark.parametrize("shape", [(17, 20, 3), (4, 16, 18), (2, 16, 16, 3), (16, 16)])
def test_impala_takes_bytes_in_each_layout(tmp_path, shape):
    both = spaces.Box(0, 255, shape, np.uint8), spaces.Box(-9, 9, (2,))
    taken = play_both(weights_file(tmp_path, "E", "impala", spaces=both), tmp_path / "p.onnx", steps=2)
    assert taken.std(axis=0).min() > 1e-3


@pytest.mark.parametrize(
    ("observations", "actions", "options"),
    [
        (VECTOR, LOPSIDED, {"squashed": True, "outputs": 8}),
        (VECTOR, spaces.Box(-0.1, 0.1, (2,), np.float64), {}),
        (VECTOR, spaces.Box(-3, 3, (2,), np.int32), {}),
        (VECTOR, spaces.Box(-np.inf, np.inf, ()), {"net_arch": []}),
        (spaces.Discrete(6, start=3), THREE, {}),
        (spaces.Dict(b=spaces.MultiDiscrete([2, 3]), a=spaces.Tuple([VECTOR, THREE])), THREE, {}),
        (VECTOR, THREE, {"model": "mpn", "params": {"input_map_dim": 0, "num_layers": 1}}),
    ],
)
def test_each_kind_of_space(tmp_path, observations, actions, options):
    weights = weights_file(tmp_path, "E", spaces=(observations, actions), **options)
    assert len(np.unique(play_both(weights, tmp_path / "p.onnx"), axis=0)) > 1


def test_normalisation_keeps_its_digits_far_from_zero_and_clips(tmp_path):
    moments = RunningMoments((2,))
    moments.mean, moments.variance = np.array([100_000.123, 100_000.0]), np.array([0.25, 0.001])
    both = spaces.Box(99_999, 100_001, (2,)), spaces.Box(-9, 9, (1,))
    assert (
        play_both(weights_file(tmp_path, "E", spaces=both, moments=moments), tmp_path / "p.onnx").std() > 0.1
    )


@pytest.mark.slow
def test_every_algorithm_in_every_stored_format(tmp_path):
    for weights in OLD:
        play_both(weights, tmp_path / "p.onnx", steps=3)
    algorithms = {rlboard.load_policy(each).algorithm for each in OLD}
    assert algorithms >= {"dqn", "ppo", "a2c", "ddpg", "td3", "sac"}


def test_the_command_writes_one_file_that_says_what_it_is(tmp_path):
    params = {"normalize_observations": True, "n_steps": 25}
    spec = {"env": "Aim-v0", "algorithm": "a2c", "model": "gru", "steps": 50, "params": params}
    weights = train_here(tmp_path, spec | {"evaluation": {"every": 0, "test_episodes": 0}})
    weights, target = weights / "checkpoints" / "latest.safetensors", tmp_path / "new" / "p.onnx"
    result = CliRunner().invoke(app, ["export", str(weights), "-o", str(target), "--format=json"])
    [record] = json.loads(result.stdout)
    assert (record["outputs"], record["bytes"]) == (["action", "next_state"], target.stat().st_size)
    assert list(target.parent.iterdir()) == [target]
    facts = onnxruntime.InferenceSession(target).get_modelmeta().custom_metadata_map
    assert (facts["env"], facts["algorithm"]) == ("Aim-v0", "a2c")
    assert int(facts["step"]) == rlboard.load_policy(weights).step
    assert json.loads(facts["observation_space"])["low"] == ["999.0"]
    play_both(weights, target)


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    weights = weights_file(tmp_path, "E", "mpn", spaces=(VECTOR, THREE))
    (target := tmp_path / "p.onnx").write_text("as it was")
    monkeypatch.setattr(onnx_graph, "MAX_LAMBDA", 0.5)
    with pytest.raises(rlboard.RlboardError, match="disagree on the state"):
        rlboard.export_onnx(weights, target)
    assert target.read_text() == "as it was"


def test_mistakes_are_named(tmp_path, monkeypatch):
    weights = weights_file(tmp_path, "CartPole-v1")
    for target, says in ((weights, "the weights file itself"), (tmp_path, "is a folder")):
        with pytest.raises(rlboard.InvalidInput, match=says):
            rlboard.export_onnx(weights, target)
    with pytest.raises(rlboard.RlboardError, match=r"p\.onnx could not be written: Not a directory"):
        rlboard.export_onnx(weights, weights / "below" / "p.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(rlboard.RlboardError, match=r"needs onnxruntime.*-m pip install 'onnx>="):
        rlboard.export_onnx(weights, tmp_path / "p.onnx")
