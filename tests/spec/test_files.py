import io
from pathlib import Path

import pytest

from rlboard import InvalidInput
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.files import read_spec
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec

TEXTS = {
    "a.json": '{"env": "CartPole-v1", "algorithm": "ppo",\n"steps": 1e4, "params": {"learning_rate": 1e-4}}',
    "a.YAML": "env: CartPole-v1\nalgorithm: ppo\nsteps: 1e4\nparams:\n  learning_rate: 1e-4\n",
    "a.toml": 'env = "CartPole-v1"\nalgorithm = "ppo"\nsteps = 10_000\n[params]\nlearning_rate = 1e-4\n',
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_format_as_any_editor_saves_it(tmp_path, name, encoding):
    (tmp_path / name).write_text(TEXTS[name], encoding, newline="\r\n")
    [run] = resolve(RunSpec.parse(read_spec(tmp_path / name)), inspect_here)
    assert (run.steps, run.params["learning_rate"]) == (10_000, 1e-4)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.json", '{"env": ', "line 1"),
        ("a.json", "[1]", "one object"),
        ("a.yaml", "env: !!python/name:os.getcwd", "not valid YAML"),
        ("a.txt", "{}", ".toml"),
    ],
)
def test_a_bad_file_says_why(tmp_path, name, text, says):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInput, match=says):
        read_spec(tmp_path / name)


def test_a_dash_is_json_from_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXTS["a.json"].encode())))
    assert read_spec(Path("-"))["params"] == {"learning_rate": 1e-4}
    with pytest.raises(InvalidInput, match="standard input: is not valid JSON"):
        read_spec(Path("-"))
