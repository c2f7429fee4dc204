"""What a report says, of runs with chosen results. `test_same_numbers` holds its numbers to the others'."""

import hashlib
import json
import shlex

import pytest

from harness import cli, write_run
from made_baselines import add_baseline, add_trained
from reports import ReadReport
from rlboard.app.services.report import html, report, specs
from rlboard.app.services.report.privacy import hide_folders
from rlboard.errors import InvalidInput, NotFound


@pytest.fixture(autouse=True)
def figures(monkeypatch):
    """Collects the figures that a report would draw, since drawing is slow and is tested by itself."""
    drawn = []
    monkeypatch.setattr(html, "inline_svg", lambda figure, *_: drawn.append(figure) or "<svg></svg>")
    return drawn


@pytest.fixture
def read(lab, tmp_path):
    return lambda *runs, **options: ReadReport(
        lab.client.report(tmp_path / "report.html", *runs, **options).read_text()
    )


def test_it_tells_of_every_seed_the_settings_the_code_and_the_weights(lab, read, tmp_path):
    code = {"fingerprint": "f" * 64, "commit": "c0ffee", "dirty": True}
    lab.add(10, name="a", validation=1, versions={"rlboard": "1", "torch": "2"})
    [best] = lab.add(
        20, name="a", first_seed=1, validation=9, versions={"rlboard": "1", "torch": "3"}, code=code
    )
    other = {"name": "b", "params": {"gamma": 0.123456789}, "versions": {"rlboard": "1", "torch": "2"}}
    lab.add(4, run_id="earlier", **other)
    lab.add(6, 5, **other)
    lab.add(None, first_seed=2, state="failed", **other)
    lab.add({500: 7}, first_seed=3, state="paused", **other)
    found = read()

    assert found.verdicts == [lab.headline()]
    assert [line[:5] for line in found.table("Each run")[1:]] == [
        ["a", "0", "10.0", "1,000", "finished"],
        ["a", "1", "20.0", "1,000", "finished"],
        ["b", "0", "4.00", "1,000", "not counted: it repeats a seed"],
        ["b", "0", "6.00", "1,000", "finished"],
        ["b", "1", "5.00", "1,000", "finished"],
        ["b", "2", "4.00", "0", "failed; given the worst score"],
        ["b", "3", "7.00", "500", "not counted: paused"],
    ]
    assert found.table("Settings") == [["Configuration", "gamma"], ["a", "0.98"], ["b", "0.123456789"]]
    assert found.table("The runs did not all use the same code")[1:] == [
        ["torch 2", "6", "a, b"],
        [f"torch 3, fingerprint {'f' * 64}, commit c0ffee, uncommitted changes yes", "1", "a"],
    ]
    for warning in [*lab.client.leaderboard()["warnings"], "With 1 run yet to finish"]:
        assert warning in found.text

    assert (found.facts["algorithm"], found.facts["Run"], found.facts["Step"]) == ("ppo", best.name, "1,000")
    _, *command = shlex.split(found.texts("pre[@class='command']")[0])
    assert (
        cli(*command, "--url", lab.server.url, cwd=tmp_path, RLBOARD_TOKEN=lab.server.token).returncode == 0
    )
    assert hashlib.sha256((tmp_path / "best.safetensors").read_bytes()).hexdigest() == found.facts["SHA-256"]

    (best / "checkpoints" / "step-1000.safetensors").write_text("damaged")
    assert f"The weights of {best.name} are passed over" in read().text


def test_chosen_runs_and_groups_keep_their_baselines(lab, read):
    ours, other = add_trained(lab, name="ours"), lab.add(1, 2, name="other", params={"gamma": 0.5})
    add_baseline(lab)
    add_baseline(lab, [1, 2, 3, 4], "idle")
    add_baseline(lab, name="elsewhere", env="Acrobot-v1")
    found = read(groups=lab.group(ours))
    assert [line[0] for line in found.table("CartPole-v1")[1:]] == [
        "ours",
        "rule (baseline)",
        "idle (baseline)",
    ]
    [verdict] = found.verdicts
    assert verdict.endswith("beats the baseline rule by 5.00 in return (20%; 95% interval 2.52 to 7.48).")
    assert "ours beats the baseline idle by 27.5" in found.text
    assert "This is a selection." in found.text
    assert found.specs["The baseline rule"] == {"policy": "rules:rule", "name": "rule", "env": "CartPole-v1"}

    found = read([ours[0].name, other[1].name])
    assert [line[:3] for line in found.table("Each run")[1:]] == [
        ["ours", "0", "29.0"],
        ["other", "1", "2.00"],
    ]
    assert found.specs["other"]["seeds"] == [1]


def test_several_environments_are_aggregated_and_what_is_left_out_is_said(lab, read, figures, monkeypatch):
    monkeypatch.setattr(report, "MOST_TASKS_DRAWN", 1)
    monkeypatch.setattr(specs, "MOST_SPECS", 2)
    for env in ("Acrobot-v1", "CartPole-v1"):
        lab.add(10, env=env, algorithm="dqn")
        for score in range(9):
            lab.add(score, env=env, params={"n_steps": 100 + score})
    found = read()
    assert [line[:2] for line in found.table("Interquartile mean")[1:]] == [["dqn", "1.00"], ["ppo", "0.800"]]
    assert found.verdicts[0].endswith("1.00, but is not shown to be clear of all the rest.")
    assert found.verdicts[0] in lab.page("/aggregate")
    assert [len(figure.panels[0].lines) for figure in figures[1:]] == [8]
    for said in (
        "the first 1 of 2 tasks",
        "The best 8 of 10 configurations are drawn",
        "the best 2 of 10 conf",
    ):
        assert said in found.text


def test_names_stay_text_and_credentials_and_folders_stay_at_home(lab, read, figures):
    arguments = {"data": "/home/alice/work/demand.csv", "api_key": "hunter2hunter2"}
    names = ["a_b & 50% <i>", '</style><script>"\u202e', "postgres://me:hunter2hunter2@db/x"]
    for number, name in enumerate(names):
        lab.add(number, name=name, project=names[0], env_kwargs=arguments, params={"n_steps": 9 + number})
    found = read(project=names[0])
    assert found.texts("h1") == found.texts("title") == ["Results of the project a_b & 50% <i>"]
    assert not {"i", "script", "img", "iframe"} & {element.tag for element in found.root.iter()}
    assert all(link.get("href").startswith(("#", "data:")) for link in found.root.findall(".//*[@href]"))
    assert found.root.find(".//meta[@http-equiv]").get("content").startswith("default-src 'none';")
    assert names[1] in [spec["name"] for spec in found.specs.values()]
    for secret in ("hunter2", "alice", "\u202e", str(lab.server.data)):
        assert secret not in found.source
    assert "alice" not in repr(figures)
    assert "hunter2" not in repr(figures)
    assert found.facts["env_kwargs.data"].endswith("]/demand.csv")
    assert "First put your own credentials in env_kwargs.api_key." in found.text
    kept = read(paths=True)
    assert kept.facts["env_kwargs.data"] == arguments["data"]
    assert "hunter2" not in kept.source


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("data=/srv/a/x.csv, n=1", "data=#/x.csv, n=1"),
        ("No such file: '/home/alice'", "No such file: '#/'"),
        ("/Users/Al Ice/My Data/x.csv and a/b", "#/x.csv and a/b"),
        (r"C:\Users\alice\x.csv", "#/x.csv"),
        ("file:///home/alice/x.db", "file://#/x.db"),
        ("eval_info/cost, ALE/Pong-v5, data/x.csv, 1 / 2, </style>, https://example.org/a/b", None),
    ],
)
def test_only_absolute_paths_lose_their_folders(text, hidden):
    before, _, rest = hide_folders(text).partition("[folder ")
    assert (f"{before}#{rest[5:]}" if rest else before) == (hidden or text)
    assert hide_folders("/a/b/x.csv") != hide_folders("/a/c/x.csv")


def test_an_empty_or_unknown_selection_is_refused_and_writes_nothing(lab, read, tmp_path):
    with pytest.raises(NotFound, match="there are no runs"):
        read()
    [run] = lab.add(1, project="paper")
    for options, cause in [
        ({"project": "papre"}, "unknown project 'papre', the nearest is 'paper'"),
        ({"env": "CartPole"}, "unknown environment 'CartPole'"),
        ({"study": "nope"}, "there is no study 'nope'"),
        ({"sweep": "nope"}, "there is no sweep 'nope'"),
        ({"algorithm": "dqn"}, "no run matches algorithm=dqn"),
        ({"runs": "nope"}, "runs: there is no run 'nope'"),
        ({"groups": "nope"}, "groups: there is no group 'nope'"),
        ({"runs": run.name, "algorithm": "dqn"}, "is not among what the filters and the score select"),
    ]:
        with pytest.raises(NotFound, match=cause):
            read(**options)
    with pytest.raises(InvalidInput, match="runs: is empty"):
        read([])
    with pytest.raises(InvalidInput, match=r"name it paper\.html"):
        lab.client.report(tmp_path / "paper.pdf")
    assert not list(tmp_path.iterdir())


def test_the_command_reports_on_another_tools_folders_with_no_server(tmp_path):
    for seed, score in enumerate([1, 3]):
        folder = write_run(
            tmp_path / "logs" / f"s{seed}", [0, score], env="Maze-v0", algorithm="q", seed=seed
        )
    (folder / "best_model.zip").write_bytes(b"weights")
    result = cli("report", "-o", "out/r.html", "--dir", "logs", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "Wrote out/r.html\n")
    found = ReadReport((tmp_path / "out" / "r.html").read_text())
    assert found.table("Maze-v0")[1][:2] == ["q", "2.00"]
    assert not found.specs
    assert "There is no spec for 1 configuration that another program" in found.text
    assert found.facts["SHA-256"] == hashlib.sha256(b"weights").hexdigest()
    assert str(tmp_path) not in found.source


@pytest.mark.slow
def test_submit_takes_the_specs_and_their_runs_join_the_same_groups(empty_server, tmp_path):
    client, data = empty_server.client, empty_server.data
    options = [{"low": -0.1, "high": 0.1}]
    client.submit(env="CartPole-v1", algorithm="dqn", steps=700, seeds=[3, 4], params={"gamma": 0.9})
    client.submit(
        env="CartPole-v1",
        algorithm="ppo",
        name="a_b & 50% <i>",
        wrappers=[{"name": "FrameStackObservation", "kwargs": {"stack_size": 2}}],
        evaluation={"test_options": options},
        schedule=[{"step": 500, "params": {"ent_coef": 0.1}}],
        stop={"at_score": 400},
    )
    client.baseline(env="CartPole-v1", policy="random")
    before = client.runs()
    assert cli("report", "-o", tmp_path / "r.html", "--data", data).returncode == 0
    for spec in ReadReport((tmp_path / "r.html").read_text()).specs.values():
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        result = cli("baseline" if "policy" in spec else "submit", tmp_path / "spec.json", "--data", data)
        assert result.returncode == 0, result.stderr
    seeds = sorted((run["group"], run["seed"]) for run in client.runs())
    assert seeds == sorted(2 * [(run["group"], run["seed"]) for run in before])


def test_runs_on_fresh_seeds_have_their_own_table(lab, read):
    group = lab.group(lab.add(10, 12, name="a"))
    lab.add(7, 9, name="a", first_seed=5, confirms=group)
    found = read(groups=group)
    assert found.verdicts == [lab.headline()]
    assert [found.table(caption)[1][1] for caption in ("CartPole-v1", "Trained again")] == ["11.0", "8.00"]
    assert [line[1:3] for line in found.table("Each run on a fresh")[1:]] == [["5", "7.00"], ["6", "9.00"]]


def test_it_warns_that_unknown_algorithms_are_joined_across_environments(lab, read):
    for env in ("Acrobot-v1", "CartPole-v1"):
        lab.refresh([write_run(lab.runs / env, [1, 2], env=env)])
        lab.add(5, env=env)
    assert "The row unknown joins runs that do not say their algorithm" in read().text


def test_a_table_has_no_columns_for_rows_that_are_not_there_and_counts_one_step(lab):
    lab.add(None, state="running", env="Acrobot-v1")
    lab.add({1: 5})
    text = lab.client.export_table("leaderboard", "markdown")
    assert "No run has a score" in text
    assert "oracle" not in text
    assert "Runs are scored at 1 step." in text
