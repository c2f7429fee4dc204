"""Every form keeps what was typed, tells all its mistakes at once, and is safe to send twice."""

import pytest
from playwright.sync_api import expect

from browsing import wait_for_chart, write_groups
from harness import wait_until
from made_runs import log, make_run, set_state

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
        old, new = run["params"], viewer.client.run(page.url.rpartition("/")[2])["params"]
        assert all(old[name] == new[name] for name in old.keys() & new.keys())
        assert listed == {change} | (old.keys() ^ new.keys())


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
    assert list(map(float, scores.all_text_contents())) == [0.25, -0.25]


def test_a_sweeps_scatter_follows_the_score_and_the_budget(viewer, page):
    base = CARTPOLE | {"steps": 1000}
    sweep = viewer.client.submit_sweep(method="grid", base=base, space={"gamma": [0.9]})
    folder = viewer.data / "runs" / sweep["runs"][0]
    log(folder, {100: 10, 500: 90, 1000: 20})
    set_state(folder, "finished")
    page.goto(f"{viewer.url}/sweeps/{sweep['id']}")
    scatter = page.locator("[data-key=scatters] .chart")
    wait_for_chart(scatter, "chart.data[0].y[0] < 90")
    page.locator("[name=score]").select_option("max")
    wait_for_chart(scatter, "chart.data[0].y[0] === 90")
    page.get_by_label("Budget").fill("1e2")
    page.get_by_label("Budget").press("Enter")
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
    page.get_by_label("Budget").fill("100")
    page.get_by_label("Budget").press("Enter")
    expect(page.locator(".verdict")).to_contain_text("B scores")
    assert [page.locator(f"select[name={side}]").input_value() for side in "ab"] == pair
    page.locator("select[name=b]").select_option(pair[0])
    expect(page.locator("[data-key=problem]")).to_contain_text("the same configuration")
    assert rivals.api.get("/compare", params={"a": pair[0], "b": pair[0]}).status_code == 422
