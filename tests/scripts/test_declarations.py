"""Reading scripts.toml, and the command line that a run's values give."""

import json
from pathlib import Path

import pytest

from rlboard.errors import InvalidInput, WrongState
from rlboard.scripts.declarations import read_scripts
from rlboard.scripts.fingerprint import check_unchanged, script_code
from rlboard.scripts.resolve import resolve_script
from rlboard.spec.run import RunSpec

PARAMS = 'params = {lr = 0.1, n = 2, tag = "a", cuda = true, sizes = [8, 8]}'
COMMAND = ["prog", "train.py", "{env}", "--seed={seed}", "{steps}", "--lr", "{lr}", "-n{n}", "{tag}"]
COMMAND += ["{cuda?--cuda:}", "{sizes}", "--all={sizes}", '{"a":{"b":{n}}}', "{{lr}}", "{run_dir}/log"]


def declare(folder, command, more="", name="mine"):
    (folder / "scripts.toml").write_text(f"[{name}]\ncommand = {json.dumps(command)}\n{more}")
    return read_scripts(folder / "scripts.toml")[name]


@pytest.fixture
def script(tmp_path):
    return declare(tmp_path, COMMAND, PARAMS)


def configs(script, **fields):
    return resolve_script(RunSpec.parse({"env": "Grid", "algorithm": "mine"} | fields), script)


def problems(script, **fields):
    with pytest.raises(InvalidInput) as refusal:
        configs(script, **fields)
    return dict(refusal.value.problems)


def test_each_value_is_one_argument_and_is_never_expanded_again(script):
    params = {"lr": -1e-5, "tag": "{seed} $(id); x", "cuda": False, "sizes": [4, 2]}
    [config] = configs(script, seed=3, steps=50, params=params)
    assert script.argv(config, Path("/run")) == [
        *("prog", "train.py", "Grid", "--seed=3", "50", "--lr", "-0.00001", "-n2", "{seed} $(id); x"),
        *("4", "2", "--all=4,2", '{"a":{"b":2}}', "{lr}", "/run/log"),
    ]
    assert "--cuda" in script.argv(configs(script)[0], Path("/run"))
    with pytest.raises(InvalidInput, match="should not start with -"):
        script.argv(config.model_copy(update={"params": {"tag": "--evil"}}), Path("/run"))


def test_in_the_runs_folder_the_script_is_still_found(tmp_path):
    for name in ("train.py", "a.yaml", "old.csv"):
        (tmp_path / name).touch()
    script = declare(tmp_path, ["prog", "train.py", "--cfg=a.yaml", "--out", "old.csv"], 'cwd = "{run_dir}"')
    expected = ["prog", f"{tmp_path}/train.py", f"--cfg={tmp_path}/a.yaml", "--out", "old.csv"]
    assert script.argv(configs(script)[0], Path("/run")) == expected
    assert script.working_directory(Path("/run")) == Path("/run")


def test_values_have_their_defaults_types(script):
    [config] = configs(script, params={"lr": 1, "n": "1e3"})
    assert json.dumps([config.params["lr"], config.params["n"]]) == "[1.0, 1000]"
    wrong = {"lr": True, "n": 1.5, "tag": 3, "cuda": 1, "sizes": [], "rate": 1}
    assert problems(script, params=wrong).keys() == {f"params.{name}" for name in wrong}
    assert problems(script, params={"lr": float("nan")}) == {"params.lr": "should be a number, got nan"}


@pytest.mark.parametrize("text", ["--x", " -x", "@args", "a\nb", "a\0", "/etc/x", "a/../../b", "~/x", ""])
def test_text_cannot_be_an_option_or_leave_the_folder(script, text):
    assert problems(script, env=text, params={"tag": text}).keys() == {"env", "params.tag"}


def test_choices_are_the_owners_own_values(tmp_path):
    more = 'params = {data = "/a"}\nchoices = {data = ["/a", "/b"], env = ["Grid"]}'
    script = declare(tmp_path, ["prog", "{data}"], more)
    assert configs(script, params={"data": "/b"})[0].params == {"data": "/b"}
    assert problems(script, env="Other", params={"data": "c"}).keys() == {"env", "params.data"}


def test_what_a_script_cannot_do_is_refused_by_name(tmp_path):
    script = declare(tmp_path, ["prog"])
    fields = {"model": "mlp", "preset": True, "env_kwargs": {"a": 1}, "wrappers": [{"name": "ClipAction"}]}
    fields |= {"init_from": "run", "stop": {"patience": 1}, "info": {"a": "sum"}, "backend": "torch"}
    fields |= {"schedule": [{"step": 1, "params": {"a": 1}}], "log_every": 1, "env_processes": 2}
    fields |= {"seeds": [0, 1]}
    found = problems(script, evaluation={"episodes": 3, "every": 0}, **fields)
    assert found.keys() == {*fields, "evaluation.episodes"}
    assert [(config.seed, config.steps) for config in configs(script)] == [(0, 0)]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["{x}"], "the program"),
        (["sh", "-c", "train {x}"], "sh would run"),
        (["env", "A=1", "/bin/bash", "-euo", "pipefail", "-c", "train {x}"], "bash would run"),
        (["uv", "run", "python3.12", "-u", "-c", "print({x})"], "python3.12 would run"),
        (["python", "-m", "{x}"], "python would run"),
        (["python", "{x}.py"], "python would run"),
        (["timeout", "60", "{x}"], "timeout would run"),
        (["ssh", "box", "train", "{x}"], "hands its arguments to a shell"),
        (["prog", "--{x}"], "would name an option"),
        (["prog", "@{x}"], "would name a file of options"),
        (["prog", "{x}", "{y}"], "unknown placeholder 'y'"),
        (["prog", "{x?a:b}"], "whose default is true or false"),
        (["prog"], "params.x: the command has no {x}"),
        ("prog {x}", "should be a list of arguments"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_cause(tmp_path, command, cause):
    with pytest.raises(InvalidInput) as refusal:
        declare(tmp_path, command, 'params = {x = "a"}')
    assert cause in str(refusal.value)


def test_values_may_follow_fixed_code_and_names_may_not_clash(tmp_path):
    declare(tmp_path, ["python", "-c", "print({'a': 1})", "{env}"])
    declare(tmp_path, ["bash", "run.sh", "--backend", "python", "--seed", "{seed}"])
    with pytest.raises(InvalidInput, match="PPO: rlboard has an algorithm of that name"):
        declare(tmp_path, ["prog"], name="PPO")


def test_the_fingerprint_follows_the_code_and_the_command_but_not_comments(tmp_path):
    (tmp_path / "train.py").write_text("import helper\n")
    (tmp_path / "helper.py").write_text("RATE = 1\n")
    script = declare(tmp_path, ["python", "train.py", "scores.csv"])
    submitted = script_code(script)
    (tmp_path / "scores.csv").write_text("written by an earlier run")
    (tmp_path / "helper.py").write_text("RATE = 1  # tuned\n")
    check_unchanged(script, submitted)
    assert script_code(declare(tmp_path, ["python", "train.py", "--fast"])).algorithm != submitted.algorithm
    (tmp_path / "helper.py").write_text("RATE = 2\n")
    with pytest.raises(WrongState, match=r"helper\.py of the script mine has changed"):
        check_unchanged(script, submitted)


def test_files_that_a_script_writes_beside_itself_are_no_part_of_its_code(tmp_path):
    (tmp_path / "train.py").write_text("import generated\n")
    (tmp_path / "maze.yaml").write_text("size: 1")
    written = ["results.yaml", "a.yaml", "b.png", "last.yaml", "generated.py"]
    command = ["python", "train.py", "maze.yaml", "results.yaml", "--dump", "a.yaml", "--confusion", "b.png"]
    script = declare(tmp_path, [*command, "last.yaml", "new.yaml"], 'writes = ["last.yaml", "generated.py"]')
    submitted = script_code(script)
    for name in written:
        (tmp_path / name).write_text("WRITTEN = 1")
    assert script_code(script).algorithm == submitted.algorithm
    (tmp_path / "new.yaml").write_text("undeclared, but it was not there at submission")
    check_unchanged(script, submitted)
    (tmp_path / "maze.yaml").write_text("size: 2")
    with pytest.raises(WrongState, match=r"^maze\.yaml of the script"):
        check_unchanged(script, submitted)
