"""The contract for a new model: it is one file with its network, and one entry in `MODELS`."""

import itertools
import re

import pytest
from pydantic import Field

from harness import ROOT, new_folder, read_rows, train_here, train_in, weights_of
from rlboard import InvalidInput, RlboardError, export_onnx, load_networks, load_policy
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.model_sizes import ModelSize
from rlboard.spec.models import MODELS, ModelEntry
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.validation import Checked
from rlboard.trainer.run.loop import Stopped

PARAMS = {
    "ppo": {"n_steps": 8, "n_epochs": 2},
    "dqn": {"learning_starts": 20, "train_freq": 1, "batch_size": 16},
}


class GateParams(Checked):
    gate_dim: int = Field(8, ge=1)


def gated_size(params, inputs, outputs, space):
    weights = (2 * inputs + outputs) * params["gate_dim"]
    return ModelSize({"gate_dim": weights}, activations=3 * params["gate_dim"], multiplications=weights)


@pytest.fixture
def _table(monkeypatch):
    monkeypatch.setitem(MODELS, "gated", ModelEntry("gated:Gated", gated_size, params=GateParams))


def spec_of(algorithm="ppo", gate_dim=6, **fields):
    params = {"n_envs": 4, "learning_rate": 0.02, "gamma": 0.0, "net_arch": [], "gate_dim": gate_dim}
    evaluation = {"every": 800, "episodes": 1, "validation_episodes": 1, "test_episodes": 10}
    spec = {"env": "Toy-v0", "algorithm": algorithm, "model": "gated", "steps": 800}
    return spec | {"params": params | PARAMS[algorithm], "evaluation": evaluation} | fields


@pytest.mark.usefixtures("_table")
@pytest.mark.parametrize("algorithm", PARAMS)
def test_it_learns_and_its_weights_play(tmp_path, algorithm):
    folder = train_here(tmp_path, spec_of(algorithm))
    assert read_rows(folder)[-1]["test_return"] >= 8.5
    policy = load_policy(weights := folder / "checkpoints/best.safetensors")
    assert (policy.model, policy.network.gate.out_features) == ("gated", 12)
    assert {policy.act([-0.9]), policy.act([0.9])} == {0, 1}
    assert load_networks(weights)


@pytest.mark.usefixtures("_table")
@pytest.mark.parametrize("algorithm", PARAMS)
def test_it_resumes_exactly(tmp_path, algorithm):
    spec, calls = spec_of(algorithm, steps=120), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder := new_folder(tmp_path, spec), should_stop=lambda: next(calls) == 13)
    assert weights_of(train_in(folder)) == weights_of(train_here(tmp_path, spec))


@pytest.mark.usefixtures("_table")
def test_its_parameters_are_checked_and_its_size_counts(tmp_path):
    with pytest.raises(InvalidInput, match=r"params\.gate_dim: should be greater"):
        new_folder(tmp_path, spec_of(gate_dim=0))
    [config] = resolve(RunSpec.parse(spec_of(gate_dim=20_000_000)), inspect_here)
    assert config.expected_gpu_mb
    with pytest.raises(InvalidInput, match=r"params\.gate_dim: gives a network of 80,000,000 weights"):
        Limits().check_size(config, inspect_here(EnvSpec(config.env)))


@pytest.mark.usefixtures("_table")
@pytest.mark.slow
def test_what_has_no_code_for_it_refuses_it_by_name(tmp_path):
    with pytest.raises(
        InvalidInput, match="sac takes only mlp, cnn; gated goes with 'dqn' or 'ppo' or 'a2c'"
    ):
        new_folder(tmp_path, spec_of() | {"algorithm": "sac", "params": {}})
    with pytest.raises(InvalidInput, match=r"numba trains only mlp, .*, not gated"):
        new_folder(tmp_path, spec_of(backend="numba"))
    folder = train_here(tmp_path, spec_of(steps=8))
    with pytest.raises(RlboardError, match="the model gated cannot be exported"):
        export_onnx(folder / "checkpoints/best.safetensors", tmp_path / "policy.onnx")


@pytest.mark.usefixtures("_table")
def test_weights_of_a_model_that_the_table_lacks_are_refused_by_name(tmp_path, monkeypatch):
    folder = train_here(tmp_path, spec_of(steps=8))
    monkeypatch.delitem(MODELS, "gated")
    with pytest.raises(InvalidInput, match="unknown model 'gated'"):
        load_policy(folder / "checkpoints/best.safetensors")


def test_at_most_three_source_files_compare_a_models_name():
    name = re.compile(rf"""["']({"|".join(MODELS)})["']|DEFAULT_MODEL|\w_MODELS""")
    comparison = re.compile(r"[=!]=|\b(if|elif|and|or)\b.* in |\bcase |\.(includes|startswith|startsWith)\(")
    sources = [
        path
        for folder in ("app", "trainer", "src/rlboard", "templates", "static/js")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".js", ".html")
    ]
    comparing = {
        str(path.resolve().relative_to(ROOT))
        for path in sources
        if any(name.search(line) and comparison.search(line) for line in path.read_text().splitlines())
    }
    assert len(sources) > 100
    assert len(comparing) <= 3, comparing
