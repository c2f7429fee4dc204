"""Every form keeps what was typed, tells all its mistakes at once, and is safe to send twice."""

import json
import re

import pytest
from playwright.sync_api import expect

from browsing import choose, open_menu, option, wait_for_chart, write_groups
from harness import Server, wait_until
from made_runs import log, make_run, set_state
from rlboard.spec.unstored import unstored_defaults

CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo"}


def field(page, name):
    return page.locator(f"[name='{name}']:enabled")


def submit(page):
    page.get_by_role("button", name="Submit").click()


def add_row(page, name, values):
    page.get_by_role("button", name="Add a parameter").click()
    rows = page.locator("#space .dimension")
    row = rows.nth(rows.count() - 1)
    row.get_by_label("Parameter").fill(name)
    row.get_by_label("Values").fill(values)
    return row


def test_typed_parameters_outlast_a_change_of_algorithm_or_model_and_back(viewer, page):
    page.goto(f"{viewer.url}/submit")
    page.locator("summary", has_text="Parameters").click()
    field(page, "params.gamma").fill("0.5")
    field(page, "params.n_epochs").fill("3")
    field(page, "model").select_option("lstm")
    expect(page.locator("#curl")).to_contain_text('"params":{"gamma":0.5,"n_epochs":3}')
    field(page, "algorithm").select_option("dqn")
    expect(page.locator("#curl")).to_contain_text('"params":{"gamma":0.5}')
    expect(page.locator("#unused")).to_contain_text("n_epochs = 3")
    page.goto(f"{viewer.url}/healthz")
    page.go_back()
    field(page, "algorithm").select_option("ppo")
    expect(field(page, "params.n_epochs")).to_have_value("3")
    expect(page.locator("#unused")).to_be_hidden()


def test_running_again_with_another_model_lists_every_difference(viewer, page):
    [run] = viewer.client.submit(CARTPOLE | {"params": {"gamma": 0.5}})
    for change, value in (("model", "lstm"), ("algorithm", "dqn")):
        page.goto(f"{viewer.url}/submit?from={run['id']}")
        field(page, change).select_option(value)
        listed = {text.partition(":")[0] for text in page.locator("#differences li").all_text_contents()}
        submit(page)
        page.wait_for_url("**/runs/*")
        old, new = (
            unstored_defaults(one["algorithm"], one["model"]) | one["params"]
            for one in (run, viewer.client.run(page.url.rpartition("/")[2]))
        )
        changed = {name: new[name] for name in old.keys() & new.keys() if old[name] != new[name]}
        # The length of PPO's rollout does not become that of DQN's returns.
        assert changed == ({"n_steps": 1} if value == "dqn" else {})
        assert listed == {change, *changed} | (old.keys() ^ new.keys())


def test_rows_of_a_search_are_refused_and_not_dropped_and_its_runs_are_counted(empty_server, page):
    page.goto(f"{empty_server.url}/submit?method=grid&space=net_arch:choice:[8],[16]")
    repeated, unnamed = add_row(page, "net_arch", "[32]"), add_row(page, "", "1, 2")
    submit(page)
    expect(repeated).to_contain_text("net_arch has a row already")
    expect(unnamed).to_contain_text("Name this row's parameter")
    assert empty_server.client.runs() == []
    repeated.get_by_role("button", name="Remove").click()
    page.get_by_label("Parameter", exact=True).last.fill("n_epochs")
    expect(page.locator(".problem:visible, #other-problems:visible")).to_have_count(0)
    expect(page.locator("#outline")).to_contain_text("4 trials on 3 seeds: 12 runs")
    page.get_by_role("button", name="Submit").dblclick()
    expect(page.locator(".members tbody tr:visible")).to_have_count(12)
    assert len(empty_server.client.runs()) == 12


def test_all_mistakes_are_told_at_once_and_each_only_while_it_holds(viewer, page):
    page.goto(f"{viewer.url}/submit?algorithm=sac&steps=100.000&seeds=1,1&params.gamma=2")
    submit(page)
    expect(page.locator(".problem:visible")).to_have_count(4)
    expect(page.locator("label", has=field(page, "steps"))).to_contain_text("no point, such as 100000")
    expect(field(page, "algorithm")).to_have_attribute("aria-invalid", "true")
    field(page, "env").fill("Pendulum-v1")
    expect(page.locator(".problem:visible")).to_have_count(3)
    expect(field(page, "algorithm")).not_to_have_attribute("aria-invalid", "true")


def lose_the_next_answer(page, pattern):
    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def test_a_submission_whose_answer_was_lost_is_made_once_even_after_a_reload(empty_server, page):
    page.goto(f"{empty_server.url}/submit?seeds=7")
    lose_the_next_answer(page, "**/api/v1/runs")
    submit(page)
    expect(page.locator("#other-problems")).to_contain_text("safe to try again")
    page.reload()
    submit(page)
    page.wait_for_url("**/runs/*")
    assert len(empty_server.client.runs()) == 1
    page.go_back()
    submit(page)
    page.wait_for_url("**/runs/*")
    assert len(empty_server.client.runs()) == 2


def test_a_double_click_extends_once_and_says_so(viewer, page):
    folder = make_run(viewer.data / "runs", 5)
    wait_until(lambda: viewer.api.get(f"/runs/{folder.name}").is_success)
    page.goto(f"{viewer.url}/runs/{folder.name}")
    page.get_by_text("Train for more steps").first.click()
    page.get_by_label("Train for").fill("1.000")
    page.get_by_role("button", name="Extend").click()
    expect(page.locator("#failure")).to_contain_text("no point")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    page.get_by_label("Train for").fill("1,000")
    expect(page.locator("#failure")).to_be_hidden()
    page.get_by_role("button", name="Extend").dblclick(delay=100)
    expect(page.locator("#report")).to_contain_text("queued for more steps")
    expect(page.locator("h1 .state")).to_have_text("queued")
    expect(page.locator("#failure")).to_be_hidden()
    assert [bool(each.headers.get("idempotency-key")) for each in sent] == [True]
    assert viewer.client.run(folder.name)["steps"] == 2000


def test_typed_baselines_count(empty_server, page):
    write_groups(empty_server.data / "runs", "E", a=[10, 10], b=[30, 30])
    wait_until(lambda: len(empty_server.client.runs()) == 4)
    page.goto(f"{empty_server.url}/aggregate")
    page.get_by_text("Environments and baselines").click()
    page.get_by_label("Score for 0 on E").fill("20")
    page.get_by_role("button", name="Update").click()
    expect(page.locator("main .notice.error")).to_contain_text("needs one for 1")
    page.get_by_label("Score for 1 on E").fill("60")
    page.get_by_role("button", name="Update").click()
    scores = page.locator(".across tbody strong")
    expect(page.locator("main .notice.error")).to_have_count(0)
    expect(scores).to_have_count(2)
    assert [float(text.replace("\N{MINUS SIGN}", "-")) for text in scores.all_text_contents()] == [
        0.25,
        -0.25,
    ]


def test_a_sweeps_scatter_follows_the_score_and_the_budget(viewer, page):
    base = CARTPOLE | {"steps": 1000}
    sweep = viewer.client.submit_sweep(method="grid", base=base, space={"gamma": [0.9]})
    folder = viewer.data / "runs" / sweep["runs"][0]
    log(folder, {100: 10, 500: 90, 1000: 20})
    set_state(folder, "finished")
    page.goto(f"{viewer.url}/sweeps/{sweep['id']}")
    scatter = page.locator("[data-key=scatters] .chart")
    wait_for_chart(scatter, "chart.data[0].y[0] < 90")
    choose(page, "Score", "max")
    wait_for_chart(scatter, "chart.data[0].y[0] === 90")
    option(page, "Budget").fill("1e2")
    option(page, "Budget").press("Enter")
    wait_for_chart(scatter, "chart.data[0].y[0] === 10")


@pytest.fixture
def rivals(empty_server):
    """The first two by their final scores are the last two at 100 steps."""
    runs = empty_server.data / "runs"
    for name, early, late in (("first", 1, 90), ("second", 2, 80), ("third", 50, 10), ("fourth", 60, 5)):
        for seed in (0, 1):
            curve = {100: early + seed / 10, 1000: late + seed}
            make_run(runs, curve, seed=seed, name=name, params={"gamma": late / 100})
    make_run(runs, {100: 1}, seed=2, name="first", params={"gamma": 0.9}, state="queued")
    wait_until(lambda: len(empty_server.client.runs()) == 9)
    return empty_server


def test_compare_keeps_its_pair_tells_of_unfinished_seeds_and_refuses_a_twin(rivals, page):
    page.goto(f"{rivals.url}/compare")
    expect(page.locator(".verdict")).to_contain_text("A has 1 more seed that has not finished")
    pair = [page.locator(f"select[name={side}]").input_value() for side in "ab"]
    option(page, "Budget").fill("100")
    option(page, "Budget").press("Enter")
    expect(page.locator(".verdict")).to_contain_text("B scores")
    assert [page.locator(f"select[name={side}]").input_value() for side in "ab"] == pair
    page.keyboard.press("Escape")
    page.locator("select[name=b]").select_option(pair[0])
    expect(page.locator("[data-key=problem]")).to_contain_text("the same configuration")
    assert rivals.api.get("/compare", params={"a": pair[0], "b": pair[0]}).status_code == 422


def test_free_text_outlasts_back_and_a_reload_and_never_reaches_the_address(viewer, page):
    addresses, typed = [], '{"api_key": "hunter2"}'
    page.on("framenavigated", lambda frame: addresses.append(frame.url))
    page.goto(f"{viewer.url}/submit?method=grid&seeds=7")
    page.locator("summary", has_text="Evaluation").click()
    field(page, "env_kwargs").fill(typed[:-2])
    field(page, "env_kwargs").fill(typed)
    add_row(page, "env_kwargs.password", "hunter2")
    link = f"{viewer.url}/submit?seeds=7&method=grid&without=env_kwargs,space"
    expect(page).to_have_url(link)
    page.goto(f"{viewer.url}/healthz")
    page.go_back()
    page.reload()
    expect(field(page, "env_kwargs")).to_have_value(typed)
    expect(page.get_by_label("Values", exact=True).last).to_have_value("hunter2")
    expect(page.locator("#missing")).to_be_hidden()
    assert not [each for each in addresses if "hunter" in each]

    page.goto(f"{viewer.url}/healthz")
    page.goto(link)
    expect(page.locator("#missing")).to_contain_text("Fill in again: env_kwargs, space.")
    page.locator("summary", has_text="Evaluation").click()
    field(page, "env_kwargs").fill(typed)
    expect(page.locator("#missing")).to_contain_text("Fill in again: space.")


def test_a_range_of_seeds_is_refused_as_one(viewer, page):
    page.goto(f"{viewer.url}/submit?seeds=0-2")
    submit(page)
    expect(page.locator("label", has=field(page, "seeds"))).to_contain_text("not a range")


def test_back_after_a_mistyped_token_shows_a_page(tmp_path, page):
    with Server(tmp_path, "--workers=0", RLBOARD_TOKEN="a-token-for-this-test") as server:
        page.goto(f"{server.url}/sweeps")
        field(page, "token").fill("wrong")
        page.get_by_role("button", name="Log in").click()
        expect(page.locator(".problem")).to_contain_text("not this server's token")
        page.wait_for_load_state()
        field(page, "token").fill(server.token)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url("**/sweeps")
        page.go_back()
        expect(page.locator("h1")).to_have_text("Log in")


def test_back_shows_the_query_that_goes_with_the_answer(viewer, page):
    page.goto(f"{viewer.url}/sql?query=nonsense")
    field(page, "query").fill("more nonsense")
    page.get_by_role("button", name="Run").click()
    page.wait_for_url("**more*")
    page.go_back()
    expect(field(page, "query")).to_have_value("nonsense")


def test_commas_alone_are_no_tags(viewer, page):
    viewer.client.submit(CARTPOLE)
    page.goto(f"{viewer.url}/runs")
    page.locator("tbody .tick input").first.check()
    open_menu(page, "Manage").get_by_role("button", name="Tag", exact=True).click()
    field(page, "tags").fill(" , ")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("[data-part=report]")).to_have_text("Type at least one tag.")


@pytest.mark.parametrize(
    ("method", "given", "copied"),
    [("grid", None, None), ("pbt", None, None), ("grid", "mine", "mine"), ("pbt", "mine", "mine")],
)
@pytest.mark.slow
def test_running_a_trial_again_copies_only_a_name_that_was_chosen(viewer, method, given, copied):
    sweep = viewer.client.submit_sweep(method=method, name=given, base=CARTPOLE, space={"gamma": [0.9, 0.8]})
    text = viewer.api.get(f"{viewer.url}/submit?from={sweep['runs'][0]}").text
    assert json.loads(re.search("data-filled='(.*?)'", text)[1]).get("name") == copied


def test_a_bands_caption_counts_only_the_seeds_that_are_drawn(empty_server):
    base = CARTPOLE | {"steps": 1000, "seeds": [0, 1, 2, 3, 4]}
    sweep = empty_server.client.submit_sweep(method="grid", base=base, space={"gamma": [0.9, 0.8]})

    def captions_after_finishing(*seeds):
        for run in map(empty_server.client.run, sweep["runs"]):
            if run["seed"] in seeds:
                log(empty_server.data / "runs" / run["id"], {1000: run["seed"]})
                set_state(empty_server.data / "runs" / run["id"], "finished")
                empty_server.until(run, state="finished", step=1000)
        pages = [
            empty_server.api.get(empty_server.url + path)
            for path in ("/", "/compare", f"/sweeps/{sweep['id']}")
        ]
        return [set(re.findall(r"mean over seeds, with ([\w% ]*\w)", each.text)) for each in pages]

    assert captions_after_finishing(0, 1) == [{"their range"}] * 3
    assert captions_after_finishing(2, 3, 4) == [{"its 95% interval"}] * 3


def test_a_grid_starts_with_a_row_that_it_takes_and_an_unknown_name_is_marked(viewer, page):
    page.goto(f"{viewer.url}/submit?method=pb2")
    field(page, "sweep.method").select_option("grid")
    expect(page.locator("#outline")).to_contain_text("3 trials on 3 seeds")
    page.reload()
    row = add_row(page, "gama", "0.9")
    submit(page)
    expect(row.get_by_label("Parameter")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("[aria-invalid]")).to_have_count(1)
