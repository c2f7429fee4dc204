"""The inside of an episode: over HTTP, on the command line, on a run's page and in a file of its own."""

import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from harness import ROOT, Server, cli, cli_json, write_run
from made_weights import random_weights
from rlboard.errors import InvalidInput, NotFound, WrongState

pytestmark = pytest.mark.slow

TASK = {
    "env": "ledger_envs:Ledger",
    "evaluation": {"test_env_kwargs": {"price": 10}, "test_options": [{"day": day} for day in (1, 3, 6)]},
}
RUN = TASK | {
    "name": "<i>learner</i>",
    "algorithm": "a2c",
    "backend": "torch",
    "steps": 10,
    "params": {"n_envs": 1, "net_arch": [2]},
    "wrappers": [{"name": "ledger_envs:Idle"}],
    "evaluation": TASK["evaluation"] | {"every": 10, "episodes": 1, "validation_episodes": 1},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The run returns 30, 90 and 180, and the rule 27, 93 and 192. The code is edited once they have."""
    code = shutil.copy(ROOT / "tests" / "support" / "ledger_envs.py", tmp_path_factory.mktemp("code"))
    with Server(tmp_path_factory.mktemp("data"), "--workers=1", "--import", code) as server:
        runs = server.client.submit(RUN)
        for more in ({"name": "rule"}, {"name": "drifting", "env_kwargs": {"unseeded": True}}):
            answer = server.api.post("/baselines", json=TASK | {"policy": "ledger_envs:always"} | more)
            runs += answer.json()["runs"]
        assert [(run["state"], run["error"]) for run in server.client.wait(runs)] == [("finished", None)] * 3
        with open(code, "a") as file:
            file.write("FEE = 500\n")
        run, rule, drifting = (run["id"] for run in runs)
        yield SimpleNamespace(server=server, client=server.client, run=run, rule=rule, drifting=drifting)


def test_it_plays_the_held_out_test_in_the_code_that_the_run_trained_on(lab):
    trace = lab.client.trace(lab.run, episode=2)
    assert [(row["episode"], row["step"], row["reward"]) for row in trace["rows"]] == [
        (2, 0, 59),
        (2, 1, 60),
        (2, 2, 61),
    ]
    assert trace["rows"][1] | {"action": 0} == {
        "episode": 2,
        "step": 1,
        "observation/clock/0": 1,
        "observation/clock/1": 0.1,
        "observation/day": 6,
        "action": 0,
        "reward": 60,
        "info/played": 3,
        "info/note": "=<b>",
    }
    [episode] = trace["episodes"]
    assert (episode["options"], episode["stored_return"], episode["reproduced"]) == ({"day": 6}, 180, True)
    assert (trace["warnings"], list(trace["left_out"])) == ([], ["info/camera"])


def test_a_baseline_has_a_trace_and_csv_says_what_it_leaves_out(lab):
    response = lab.server.api.get(f"/runs/{lab.rule}/trace", params={"format": "csv"})
    lines = response.text.splitlines()
    assert (len(lines), lines[1]) == (10, "0,0,0.0,0.1,1,1,8.0,1,'=<b>")
    assert response.headers["X-Left-Out"] == '"info/camera"'


def test_episodes_are_listed_beside_the_tasks_baseline(lab):
    listed = lab.client.episodes(lab.run)
    assert (listed["beside"]["id"], listed["same_task"], listed["typical"]) == (lab.rule, True, 1)
    assert [(row["return"], row["beside_return"], row["difference"]) for row in listed["episodes"]] == [
        (30, 27, 3),
        (90, 93, -3),
        (180, 192, -12),
    ]
    assert "different wrappers" in listed["warnings"][0]
    assert lab.client.episodes(lab.rule)["beside"]["id"] == lab.run
    assert lab.client.episodes(lab.run, "none")["beside"] is None


def test_another_tasks_episodes_are_not_called_the_same(lab):
    listed = lab.client.episodes(lab.run, lab.drifting)
    assert not listed["same_task"]
    assert "not the same episodes" in listed["warnings"][0]
    assert {row["difference"] for row in listed["episodes"]} == {None}
    assert [choice["id"] for choice in listed["choices"]] == [lab.rule]


def test_an_episode_that_does_not_repeat_the_test_says_so(lab):
    trace = lab.client.trace(lab.drifting, episodes=2)
    assert [episode["reproduced"] for episode in trace["episodes"]] == [False, False]
    assert "episode 0 did not repeat the test" in trace["warnings"][0]


def test_mistakes_are_refused(lab, tmp_path):
    write_run(lab.server.data / "runs" / "foreign", [1], env="E")
    for call, error, words in (
        (lambda: lab.client.trace(lab.run, episode=3), InvalidInput, "episode: should be from 0 to 2"),
        (lambda: lab.client.trace(lab.run, episodes=0), InvalidInput, "episodes: should be from 1 to 3"),
        (lambda: lab.client.trace(lab.run, 1, 1), InvalidInput, "cannot go with episode"),
        (lambda: lab.client.trace("foreign"), WrongState, "did not train it"),
        (lambda: lab.client.episodes(lab.run, "nobody"), NotFound, "beside: there is no run"),
        (lambda: lab.client.episodes(lab.run, lab.run), InvalidInput, "is the run itself"),
    ):
        with pytest.raises(error, match=words):
            call()
    for options, words in (
        (["-o", tmp_path / "a.txt"], "should end in"),
        (["--beside", lab.rule], "goes with -o FILE.html"),
        (["-o", tmp_path / "a.html", "--series", "rewards"], "reward"),
    ):
        result = cli("trace", lab.run, "--url", lab.server.url, *options)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr


def test_a_run_folder_from_elsewhere_runs_no_code(lab, empty_server):
    shutil.copytree(lab.server.data / "runs" / lab.rule, empty_server.data / "runs" / lab.rule)
    with pytest.raises(WrongState, match="was not submitted to"):
        empty_server.client.trace(lab.rule)


def test_the_command_gives_the_same_with_and_without_the_server(lab, tmp_path):
    served = lab.server.api.get(f"/runs/{lab.run}/trace", params={"format": "csv"}).content
    for where in (["--url", lab.server.url], ["--local", "--data", lab.server.data]):
        episodes = cli_json("trace", lab.run, "-o", tmp_path / "steps.csv", *where)
        assert (tmp_path / "steps.csv").read_bytes() == served
        assert [episode["return"] for episode in episodes] == [30, 90, 180]


def test_evaluate_traces_the_episodes_that_it_scores(tmp_path):
    weights, target = tmp_path / "w.safetensors", tmp_path / "steps.csv"
    weights.write_bytes(random_weights("CartPole-v1"))
    [record] = cli_json("evaluate", weights, "--episodes=2", "--trace", target)
    header, *rows = target.read_text().splitlines()
    assert header == "episode,step,observation/0,observation/1,observation/2,observation/3,action,reward"
    assert len(rows) == 2 * record["mean_return"]
    assert "the weights file itself" in cli("evaluate", weights, "--trace", weights).stderr


def plotted(page):
    return page.locator("#episodes .stack").evaluate("chart => chart.data.map((line) => line.y)")


def test_the_page_opens_beside_the_baseline_and_keeps_its_view_in_the_url(lab, page):
    page.route("**/video", lambda route: route.fulfill(status=409, json={"detail": "not in this test"}))
    page.goto(f"{lab.server.url}/runs/{lab.run}#episodes")
    card, titles = page.locator("#episodes"), page.locator("#episodes .titles code")
    expect(titles.first).to_have_text("cumulative reward", timeout=60_000)
    expect(card.locator(".episode-legend b")).to_have_text(["<i>learner</i>", "rule"])
    assert plotted(page)[:3] == [[30, 61, 93], [29, 59, 90], [-1, -2, -3]]

    card.get_by_role("button", name="Most behind").click()
    expect(card).to_contain_text("return 192 in 3 steps")
    card.get_by_title("cumulative info/played").click()
    card.locator(".stack").press("+")
    page.reload()
    expect(titles.last).to_have_text("cumulative info/played")
    assert plotted(page)[-1] == [3, 6, 9]
    expect(card.get_by_role("button", name="Reset zoom")).to_be_visible()

    card.get_by_label("Beside").select_option("none")
    expect(card.locator(".episode-legend b")).to_have_count(1)
    page.go_back()
    expect(card.locator(".episode-legend b")).to_have_count(2)

    page.goto(f"{lab.server.url}/runs/{lab.run}?beside={lab.drifting}")
    expect(card).to_contain_text("These are not the same episodes", timeout=60_000)
    expect(titles.nth(1)).to_have_text("reward")


def test_the_file_has_the_same_plots_and_fetches_nothing(lab, page, tmp_path):
    target, url = tmp_path / "why.html", f"{lab.server.url}/why.html"
    cli_json("trace", lab.run, "--url", lab.server.url, "-o", target, "--series=lead", "--series=info/note")
    fetched = []
    page.on("request", lambda request: request.url.startswith("http") and fetched.append(request.url))
    page.route(url, lambda route: route.fulfill(path=target))
    page.goto(url)
    expect(page.locator(".titles code")).to_have_text(["lead", "info/note"], timeout=60_000)
    page.get_by_role("button", name="Episode 2").click()
    expect(page.locator("#episodes")).to_contain_text("return 180 in 3 steps")
    assert plotted(page)[0] == [-4, -8, -12]
    with page.expect_download() as download:
        page.get_by_role("button", name="PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    assert fetched == [url]
