"""The Zoo's YAML and its Python expressions are read as data."""

import pytest

from rlboard.errors import InvalidInput
from rlboard.zoo.expressions import Code, read_expression
from rlboard.zoo.reading import read_entries

ENTRY = {"n_envs": 8, "n_timesteps": 1e5}
AGENTS_CONFIG = """!!python/object/apply:collections.OrderedDict
- - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.modules.activation.ReLU ''
  - - train_freq
    - !!python/tuple [1, episode]
  - - callback
    - !!python/object/apply:builtins.print [hello]
"""


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("A-v1:\n  n_envs: 8\n  n_timesteps: !!float 1e5\n", "A-v1"),
        ("\ufeffA-v1:\r\n  n_envs: 8  # tuned\r\n  n_timesteps: !!float 1e5\r\n", "A-v1"),
        ("A-v1:\nn_envs: 8\nn_timesteps: !!float 1e5\n", "A-v1"),
        ("  n_envs: 8\n  n_timesteps: !!float 1e5", None),
        ("n_envs: 8\n  n_timesteps: !!float 1e5", None),
        ("OrderedDict([('n_envs', 8),\n             ('n_timesteps', 100000.0)])", None),
    ],
)
def test_an_entry_is_read_however_it_was_copied(text, heading):
    assert read_entries(text) == {heading: ENTRY}


def test_anchors_and_merges():
    entries = read_entries("A-v1: &a\n  n_envs: 8\n  gamma: 0.9\nB-v1:\n  <<: *a\n  gamma: 0.5\n")
    assert entries["B-v1"] == {"n_envs": 8, "gamma": 0.5}


def test_a_trained_agents_config_builds_nothing_that_it_names(capsys):
    assert read_entries(AGENTS_CONFIG)[None] == {
        "policy_kwargs": {"activation_fn": Code("torch.nn.modules.activation.ReLU")},
        "train_freq": [1, "episode"],
        "callback": Code("!!python/object/apply:builtins.print"),
    }
    assert capsys.readouterr().out == ""


def aliases(first, line):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n}: &a{n} {line.replace('X', f'*a{n - 1}')}\n" for n in range(1, 30)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "should hold an entry"),
        ("- 1", "should hold an entry"),
        ("name: mine", "has none of the Zoo's settings"),
        ("algo: ppo\nenv: A-v1\nlog_folder: logs", "give the config.yml"),
        ("A-v1:\n  <<: *mujoco", "give the entry that defines &mujoco"),
        ("gamma: 0.9\nA-v1:\n  n_timesteps: 5", "check the indentation"),
        ("gamma: [0.9", "cannot be read as YAML"),
        ("gamma: !!bool 3", "cannot be read as YAML"),
        ("gamma: !!python/object/apply:collections.OrderedDict [3]", "cannot be read as YAML"),
        pytest.param(aliases("[1, 1]", "[X, X, X]"), "limit of 100,000 values", id="aliases"),
        pytest.param(aliases("{a: 1}", "{<<: [X, X, X]}"), "limit of 100,000 values", id="merges"),
        pytest.param("gamma: 0x" + "f" * 5000, "more than 100 digits", id="digits"),
        pytest.param("#" * 300_000, "limit of 256 kB", id="long"),
    ],
)
def test_text_that_holds_no_entry_is_refused(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_entries(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" dict(a=-2, b=dict(pi=[64] * 2 + [8]), )", {"a": -2, "b": {"pi": [64, 64, 8]}}),
        ("{'norm_obs': True, 'eps': 10 ** -2}", {"norm_obs": True, "eps": 0.01}),
        ("dict(a=1, f=nn.ReLU, g=print(1))", {"a": 1, "f": Code("nn.ReLU"), "g": Code("print(1)")}),
        ("dict(**other)", Code("dict(**other)")),
        ("9 ** 9 ** 9", Code("9 ** 9 ** 9")),
        ("[1] * 10 ** 9", Code("[1] * 10 ** 9")),
        ("[[1] * 64] * 64", Code("[[1] * 64] * 64")),
        ("1 / 0", Code("1 / 0")),
        ("dict(a=", Code("dict(a=")),
        pytest.param("-" * 5000 + "1", Code("-" * 5000 + "1"), id="deep"),
    ],
)
def test_expressions(text, value):
    assert read_expression(text) == value
