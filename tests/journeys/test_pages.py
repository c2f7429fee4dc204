"""The pages in headless Chromium. The `page` fixture fails on any script error or outside request."""

import re

import pytest
from playwright.sync_api import expect

import rlboard
from browsing import choose, drag_across, open_menu, option, wait_for_points, wait_for_script, write_groups
from foreign import write_files
from harness import ENDLESS, QUICK, Server, append_rows, wait_until, write_run


def test_submit_watch_rank_and_download(service, page, tmp_path):
    page.goto(f"{service.url}/submit")
    page.get_by_label("Environment").first.fill("Structured-v")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".problem:visible")).to_contain_text("the nearest is 'Structured-v0'")

    page.get_by_label("Environment").first.fill("Structured-v0")
    page.locator("[name=steps]").fill("1,500")
    page.locator("summary", has_text="Parameters").click()
    gamma = page.locator("[name='params.gamma']:enabled")
    gamma.fill("2")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".problem:visible")).to_contain_text("less than or equal to 1")
    gamma.fill("0.5")
    expect(page.locator("#curl")).to_contain_text('"seeds":[0,1,2],"steps":1500,"params":{"gamma":0.5}')
    page.get_by_role("button", name="Submit").click()

    panel = page.locator("section", has=page.get_by_role("heading", name="Structured-v0"))
    seeds = "chart => chart.data?.filter(trace => trace.meta?.includes('structured')).length"
    wait_until(lambda: panel.locator("figure[data-key=eval_return] .chart").evaluate(seeds) == 3)
    expect(panel.locator(".leaderboard tbody td").nth(4)).to_have_text("3")
    with page.expect_download() as download:
        panel.get_by_role("link", name="Download best weights").click()
    download.value.save_as(tmp_path / "best")
    assert rlboard.load_policy(tmp_path / "best").env == "Structured-v0"


def test_a_training_curve_grows_without_a_reload_until_it_is_cancelled(service, page):
    [run] = service.client.submit(ENDLESS)
    page.goto(f"{service.url}/runs/{run['id']}")
    page.evaluate("window.sameDocument = true")
    drawn = "document.querySelector('figure[data-key=train_return] .chart')?.data?.at(-1).x.at(-1)"
    first = wait_for_script(page, drawn)
    wait_for_script(page, f"{drawn} > {first}")
    expect(page.locator(".log")).to_contain_text("toy_envs was imported")
    page.once("dialog", lambda dialog: dialog.accept())
    open_menu(page, "Manage").get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 .state")).to_have_text("cancelled")
    assert page.evaluate("window.sameDocument")

    page.on("dialog", lambda dialog: dialog.accept())
    open_menu(page, "Manage").get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{service.url}/runs")
    assert service.api.get(f"/runs/{run['id']}").status_code == 404


def test_an_open_page_follows_appends_and_a_restart_and_keeps_what_is_typed(page, tmp_path):
    with Server(tmp_path, "--workers=0") as server:
        page.goto(server.url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        folder = write_run(tmp_path / "runs" / "a", [1, 2], env="E")
        wait_for_points(page, "drawn[0] === 2")
        option(page, "Budget").press_sequentially("12")
        append_rows(folder, [{"step": 300, "eval_return": 77}])
        wait_for_points(page, "drawn[0] === 3")
        expect(page.locator(".leaderboard strong")).to_have_text("77.0")
        expect(option(page, "Budget")).to_have_value("12")
        expect(option(page, "Budget")).to_be_focused()
    expect(page.locator("#connection")).to_contain_text("Not connected")
    append_rows(folder, [{"step": 400, "eval_return": 88}])
    with Server(tmp_path, "--workers=0", port=server.url.rpartition(":")[2]):
        wait_for_points(page, "drawn[0] === 4")
        expect(page.locator("#connection")).to_be_empty()


def test_users_text_stays_text(viewer, page):
    text = "<b>x</b>'\"&amp;{{7*7}}"
    folder = write_run(viewer.data / "runs" / "odd", [1, 2], env=text, algorithm=text, name=text, tags=[text])
    append_rows(folder, [{"step": 300, text: 1}])
    viewer.api.patch("/runs/odd", json={"notes": text})
    for path in ("/runs", "/runs/odd", "/"):
        page.goto(viewer.url + path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main b").count() == 0
    expect(page.locator(".leader strong")).to_have_text(text)


def test_the_api_docs_load_from_this_server(viewer, page):
    page.goto(f"{viewer.url}/docs")
    expect(page.get_by_text(re.compile("api.*v1.*leaderboard"))).to_be_visible()


def test_from_the_leaderboard_to_a_comparison_and_its_csv(viewer, page):
    write_groups(viewer.watched, "Duel", good=[90, 91, 92], close=[40, 85, 130], poor=[10, 11, 12])
    page.goto(f"{viewer.url}/?env=Duel")
    rows = page.locator(".leaderboard tbody tr")
    expect(rows).to_contain_text(["too close to call", "too close to call", "behind the best"])
    wait_until(lambda: page.locator(".chart .js-fill").count() == 3)
    choose(page, "Smoothing", "0.9")
    page.wait_for_url("**smoothing=0.9*")
    # Each group's seeds, its raw mean and its smoothed mean.
    wait_for_points(page, "drawn.filter(count => count === 2).length === 3 * (3 + 1 + 1)")

    rows.nth(2).get_by_role("link", name="Compare").click()
    expect(page.get_by_role("heading", name="good is better")).to_be_visible()
    page.wait_for_load_state()
    page.locator("select[name=b]").select_option(label="close")
    expect(page.get_by_role("heading", name="Too close to call")).to_be_visible()
    with page.expect_download() as download:
        open_menu(page.locator("figure"), "Export").get_by_role("link", name="CSV").click()
    assert "good,eval_return,200,91.0," in download.value.path().read_text()


def test_zooming_fetches_finer_points_and_survives_an_update(viewer, page):
    folder = write_run(viewer.data / "runs" / "long", range(50_000), every=1)
    page.goto(f"{viewer.url}/runs/long")
    wait_for_points(page, "drawn.includes(500)")
    drag_across(page, page.locator(".chart"), 0.4, 0.5)
    wait_for_points(page, "drawn.includes(1000)")
    append_rows(folder, [{"step": 25_000, "eval_return": -1}])
    wait_for_script(page, "document.querySelector('.chart').data.at(-1).x.at(-1) === 25000")
    assert page.evaluate("document.querySelector('.chart')._fullLayout.xaxis.range[0]") > 15_000


def test_aggregating_with_the_users_baselines(viewer, page):
    write_groups(viewer.watched, "Small", x=[2, 4], y=[0, 2])
    write_groups(viewer.watched, "Large", x=[200, 400], y=[0, 200])
    wait_until(lambda: len(viewer.client.runs(algorithm="y")) == 4)
    page.goto(f"{viewer.url}/aggregate?env=Small&env=Large&normalize=baselines")
    expect(page.locator("main .error")).to_contain_text("none for Large, Small")
    page.get_by_label("Score for 1 on Small").fill("10")
    page.get_by_label("Score for 1 on Large").fill("1000")
    page.get_by_role("button", name="Update").click()
    expect(page.locator("td strong")).to_have_text(["0.300", "0.100", "0.875"])
    assert page.url.endswith("?normalize=baselines&env=Large&high:Large=1000&env=Small&high:Small=10")
    expect(page.locator(".legendtext")).to_have_text(["x", "y"])


def test_the_sql_console_and_its_examples(viewer, page):
    page.goto(f"{viewer.url}/sql")
    for number in range(page.locator("aside li a").count()):
        page.locator("aside li a").nth(number).click()
        expect(page.locator(".answer")).to_be_visible()
    page.get_by_label("Query").fill("SELECT nothing FROM runs")
    page.keyboard.press("Control+Enter")
    expect(page.locator("main").get_by_role("alert")).to_contain_text('"nothing" not found')
    page.get_by_label("Query").fill("SELECT '<b>x</b>' AS \"<b>y</b>\", 6 * 7")
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".answer td")).to_have_text(["<b>x</b>", "42"])
    assert page.locator("main b").count() == 0


def test_one_button_confirms_on_fresh_seeds(service, page):
    service.client.wait(service.client.submit(QUICK, env="GlobalRandom-v0"))
    page.goto(f"{service.url}/?env=GlobalRandom-v0")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Confirm on fresh seeds").click()
    expect(page.locator("[data-key=confirmed] tbody td").nth(4)).to_have_text("5")
    expect(page.locator(".leaderboard").first.locator("tbody td").nth(4)).to_have_text("1")


def test_the_folders_page_says_what_was_skipped_and_takes_the_keys(viewer, page):
    write_files(viewer.watched / "odd", {"mine/ticks.csv": "tick,gain,cost\n1,5,-1\n2,7,-2\n"})
    page.goto(f"{viewer.url}/folders")
    folder = page.locator("section", has_text="read-only")
    expect(page.locator(".unmapped", has_text="odd/mine/ticks.csv")).to_contain_text("Skipped")
    folder.get_by_text("Choose the step and the return").click()
    folder.get_by_label("Step key").fill("tick")
    folder.get_by_label("Return key").fill("gain")
    folder.get_by_role("button", name="Use these").click()
    expect(page.locator(".unmapped")).to_have_count(0)
    [run] = wait_until(lambda: viewer.client.runs(q="mine"))
    page.goto(f"{viewer.url}/runs/{run['id']}")
    expect(page.locator("figure[data-key=train_return]")).to_contain_text("Logged as gain")
    expect(page.locator(".facts")).to_contain_text("7.00")


def test_a_model_with_memory_is_submitted_and_measured_against_the_oracle(service, page):
    page.goto(f"{service.url}/submit")
    page.get_by_label("Environment").first.fill("rlboard/PerceptualDecisionMaking-v0")
    page.locator("[name=algorithm]").select_option("sac")
    expect(page.locator("[name=model] option", has_text="lstm")).to_be_disabled()
    page.locator("[name=algorithm]").select_option("a2c")
    page.locator("[name=model]").select_option("mpn")
    page.locator("[name=seeds]").fill("0")
    page.locator("[name=steps]").fill("512")
    page.locator("summary", has_text="Parameters").click()
    page.locator("[name='params.eta_init']:enabled").fill("0.2")
    page.get_by_text("Evaluation, environment").click()
    expect(page.locator("[name='evaluation.test_episodes']")).to_have_attribute("placeholder", "1000")
    for name in ("episodes", "validation_episodes", "test_episodes"):
        page.locator(f"[name='evaluation.{name}']").fill("2")
    page.get_by_role("button", name="Submit").click()

    expect(page.locator("h1 .state")).to_have_text("finished")
    expect(page.locator(".settings tr", has_text="eta_init")).to_contain_text("0.2")
    expect(page.locator("figure[data-key=eval_return] .shape-label-text")).to_have_text("oracle")
    expect(page.locator("figure[data-key=pct_oracle] .scatterlayer .trace")).to_have_count(1)
    page.get_by_role("link", name="rlboard/PerceptualDecisionMaking-v0").click()
    expect(page.get_by_role("columnheader", name="% of oracle")).to_be_visible()
    expect(page.get_by_text("no observer can pass about 79%")).to_be_visible()
    expect(page.get_by_role("cell", name="a2c mpn", exact=True)).to_be_visible()


def test_the_page_marks_where_a_run_was_solved(service, page):
    spec = QUICK | {"env": "Endless-v0", "steps": 1200, "env_kwargs": {"max_episode_steps": 10}}
    [run] = service.client.submit(spec)
    page.goto(f"{service.url}/runs/{run['id']}")
    expect(page.locator(".facts")).to_contain_text("at step 1,000")
    chart = page.locator("figure[data-key=train_return] .chart")
    expect(chart.locator(".shape-label-text")).to_have_text("solved")
    assert (
        chart.evaluate("chart => chart.layout.shapes[0].x0") == service.client.run(run)["solved_step"] == 1000
    )
    backends = page.locator(".settings tr", has_text="backend").locator("td")
    expect(backends).to_have_text(["numba", "python"])
    phases = page.locator("[data-key=time] td:first-child")
    expect(phases).to_have_text(["environment", "acting", "learning", "evaluation", "writing"])
    constant = page.locator("figure[data-key=learning_rate] .chart")
    expect(constant.locator(".scatterlayer .trace")).to_have_count(1)
    assert constant.evaluate("chart => chart.layout.yaxis.range") == pytest.approx([1.5e-4, 4.5e-4])
