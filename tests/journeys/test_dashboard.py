"""The overview, its charts and the comparison, as somebody who keeps them open would use them."""

import csv
import json
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

import rlboard
from browsing import choose, drag_across, open_menu, option, wait_for_chart, write_groups
from foreign import jsonl, write_files
from harness import Server, append_rows, wait_until, write_run


@pytest.fixture(scope="module")
def race(viewer):
    """Fast takes 1 s for 100 steps and slow 3 s. Each has two seeds, and a loss that falls tenfold a row."""
    for algorithm, pace, gain in (("fast", 1, 10), ("slow", 3, 4)):
        for seed in (0, 1):
            config = {"env": "Race", "algorithm": algorithm, "seed": seed, "name": f"{algorithm} one"}
            rows = (
                {"step": 100 * n, "time": 1.7e9 + pace * n, "eval_return": gain * n + seed, "loss": 10.0**-n}
                for n in range(11)
            )
            append_rows(write_run(viewer.watched / f"{algorithm}-{seed}", **config), rows)
    wait_until(lambda: [run["step"] for run in viewer.client.runs(env="Race")] == [1000] * 4)
    return f"{viewer.url}/?env=Race"


def test_an_empty_dashboard_offers_a_demo_and_then_shows_what_waits_and_runs(page, tmp_path):
    with Server(tmp_path, "--workers=0") as server:
        page.goto(server.url)
        expect(page.locator("pre")).to_contain_text([f"curl {server.url}/api/v1/runs", "--watch"])
        page.get_by_role("button", name="Start the demo").click()
        training = page.get_by_role("region", name="Running now")
        expect(training).to_contain_text("9 waiting")
        assert server.api.post("/demo").json()["total"] == len(server.client.runs()) == 9

        with rlboard.start_run(env="Mine", algorithm="own", seed=3, name="by hand", data=tmp_path) as run:
            run.log(1200, {"loss": 1})
            expect(training.get_by_role("link").first).to_contain_text(
                re.compile(r"by hand\s*seed 3\s*1,200")
            )
            # With no return there is no leaderboard, so the chart has a legend of its own.
            expect(page.locator(".panel").first.locator("[data-key=loss] .legendtext")).to_have_text(
                "by hand"
            )
        expect(training.get_by_role("link")).to_have_count(1)


def test_the_first_screen_says_what_wins_and_draws_its_interval(viewer, page):
    write_groups(viewer.watched, "Duel", good=[90, 100], poor=[0, 20])
    page.goto(f"{viewer.url}/?env=Duel")
    expect(page.locator(".leader")).to_have_text("good leads with 95.0, clear of the rest.")
    # 95 ± 63.53 and 10 ± 127.06, on an axis from 1.25 · 63.53 below the lowest seed up to 158.53.
    expect(page.locator(".drawn > span")).to_have_text(["31.5 to 158.5", "\N{MINUS SIGN}117.1 to 137.1"])
    places = page.locator(".range > *").evaluate_all("all => all.map(each => parseFloat(each.style.left))")
    # For each row: the start of its interval, its two seeds, and its mean.
    assert places == pytest.approx([46.60, 71.20, 75.40, 73.30, 0, 33.37, 41.78, 37.58], abs=0.01)
    expect(page.locator(".panel .status")).to_have_text("Clear winner")
    expect(page.locator(".open-left")).to_have_count(1)
    expect(page.locator(".leaderboard tbody tr").last).to_be_in_viewport()


def test_each_choice_is_in_the_address_and_back_undoes_it(race, page):
    page.goto(race)
    page.evaluate("window.sameDocument = true")
    chart = page.locator(".chart")
    choose(page, "Lines", "means")
    wait_for_chart(chart, "lines.length === 2")
    choose(page, "Against", "time")
    wait_for_chart(chart, "lines.map(line => line.x.at(-1)).sort().join() === '10,30'")
    choose(page, "Metric", "loss")
    choose(page, "Scale", "log")
    wait_for_chart(chart, "chart.layout.yaxis.type === 'log' && lines[0].y.at(-1) === 1e-10")
    assert page.url == f"{race}&metric=loss&lines=means&x=time&y=log"

    page.go_back()
    expect(option(page, "Scale")).to_have_value("linear")
    wait_for_chart(chart, "chart.layout.yaxis.type === 'linear'")
    page.go_back()
    page.go_back()
    expect(option(page, "Against")).to_have_value("steps")
    wait_for_chart(chart, "lines[0].x.at(-1) === 1000")
    assert page.url == f"{race}&lines=means"
    assert page.evaluate("window.sameDocument")


def test_a_choice_takes_with_it_those_that_went_only_with_the_one_before(race, page):
    page.goto(race)
    leader = page.locator(".leader")
    choose(page, "Rank by", "eval_return")
    choose(page, "Best is", "min")
    expect(leader).to_contain_text("slow one leads with 40.5")
    choose(page, "Score", "window")
    option(page, "Window").fill("2")
    page.keyboard.press("Enter")
    expect(leader).to_contain_text("slow one leads with 2.50")
    choose(page, "Score", "final")
    expect(leader).to_contain_text("slow one leads with 40.5")
    choose(page, "Rank by", "")
    expect(leader).to_contain_text("fast one leads with 100.5")
    assert page.url == race


def test_a_log_scale_keeps_returns_that_are_negative(viewer, page):
    write_run(viewer.watched / "below", [-1000, -100, -10, 0, 10], env="Below")
    page.goto(f"{viewer.url}/?env=Below&y=log")
    a, b, c, zero, d = wait_for_chart(page.locator(".chart"), "lines[0].y")
    assert (b - a, zero, c) == (pytest.approx(c - b, rel=0.1), 0, -d)
    expect(page.locator(".ytick")).to_contain_text(["\N{MINUS SIGN}1,000"])


def test_a_zoom_is_in_the_address_and_is_undone_by_back_a_button_or_a_key(race, page):
    page.goto(race)
    chart = page.locator(".chart")
    whole = "chart.layout.xaxis.autorange"
    wait_for_chart(chart, whole)
    drag_across(page, chart, 0.2, 0.6)
    page.wait_for_url(re.compile(r"&zoom=Race/eval_return:(19|20)\d[.\d]*\.\.(59|60)\d"))
    choose(page, "Smoothing", "0.6")
    page.reload()
    assert wait_for_chart(chart, "chart.layout.xaxis.range") == pytest.approx([200, 600], abs=10)
    page.get_by_role("button", name="Zoom out").click()
    wait_for_chart(chart, whole)
    page.go_back()
    wait_for_chart(chart, f"!{whole}")
    chart.press("Escape")
    wait_for_chart(chart, whole)
    chart.press("+")
    chart.press("ArrowRight")
    wait_for_chart(chart, "chart.layout.xaxis.range.join() === '375,875'")


def test_lines_and_rows_point_at_each_other_and_a_square_hides_its_lines(race, page):
    page.goto(f"{race}&lines=means")
    chart, rows = page.locator(".chart"), page.locator(".leaderboard tbody tr")
    wait_for_chart(chart, "lines.length === 2")
    faded = "[...chart.querySelectorAll('.faded')].map(each => each.__data__[0].trace.name).join()"
    rows.first.hover()
    wait_for_chart(chart, f"/slow/.test({faded}) && !/fast/.test({faded})")
    area = chart.locator(".nsewdrag").bounding_box()
    low, high = chart.evaluate("chart => chart.layout.yaxis.range")
    page.mouse.move(
        area["x"] + area["width"] * 0.8, area["y"] + area["height"] * (high - 32.5) / (high - low)
    )
    expect(page.locator(".leaderboard .pointed")).to_contain_text("slow")
    expect(page.locator(".hovertext")).to_contain_text("32.5 at step 800")

    colour = wait_for_chart(chart, "lines.find(line => line.name === 'slow one').line.color")
    page.get_by_role("link", name="Hide fast").click()
    wait_for_chart(chart, f"lines.map(line => line.name + line.line.color).join() === 'slow one{colour}'")
    page.get_by_role("link", name="Draw fast").click()
    wait_for_chart(chart, "lines.length === 2")
    assert page.url == f"{race}&lines=means"


def test_any_of_many_configurations_can_be_drawn_and_keeps_its_row(viewer, page):
    write_groups(viewer.watched, "Crowd", **{f"a{n}": [n] for n in range(12)})
    page.goto(f"{viewer.url}/?env=Crowd")
    expect(page.locator(".leaderboard tbody tr")).to_have_count(12)
    page.get_by_role("link", name="Draw a0").click()
    page.get_by_label("Environment").select_option("")
    panel = page.locator(".panel", has_text="Crowd")
    expect(panel.locator(".rank")).to_have_text([*map(str, range(1, 11)), "12"])
    wait_for_chart(panel.locator(".chart"), "lines.length === 9 && lines.some(line => line.name === 'a0')")


def test_a_chart_is_saved_as_a_picture_and_as_a_table(race, page):
    page.goto(f"{race}&x=time")
    wait_for_chart(page.locator(".chart"), "lines.length")
    with page.expect_download() as picture:
        open_menu(page.locator("figure"), "Export").get_by_role("button", name="PNG").click()
    assert picture.value.suggested_filename == "Race-eval_return.png"
    image = Image.open(picture.value.path()).convert("RGB")
    assert {(0, 114, 178), (230, 159, 0)} < {colour for _, colour in image.getcolors(10**6)}
    with page.expect_download() as table:
        open_menu(page.locator("figure"), "Export").get_by_role("link", name="CSV").click()
    rows = csv.DictReader(table.value.path().read_text().splitlines())
    assert ("slow one", "1000", "30.0", "40.5") in [
        (r["label"], r["step"], r["seconds"], r["value"]) for r in rows
    ]


def test_a_figures_links_carry_the_whole_view(race, page):
    page.goto(f"{race}&x=time&y=log&smoothing=0.6&zoom=Race/eval_return:2..8,10..90")
    wait_for_chart(page.locator(".chart"), "lines.length")
    link = open_menu(page.locator("figure"), "Export").get_by_role("link", name="SVG")
    view = "x=time smoothing=0.6 y=log seeds=true start=2 end=8 y_min=10 y_max=90"
    assert set(view.split()) < set(re.split("[?&]", link.get_attribute("href")))
    with page.expect_download() as figure:
        link.click()
    assert "<svg" in figure.value.path().read_text()


def test_menus_work_by_keyboard_outlast_an_update_and_show_what_is_set(viewer, page):
    folder = write_run(viewer.watched / "menus", [1], env="Menus")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{viewer.url}/?env=Menus&y=log&score=window&window=1")
    export = page.locator(".table-end .menu")
    export.locator("summary").press("ArrowDown")
    page.keyboard.press("ArrowDown")
    append_rows(folder, [{"step": 200, "eval_return": 5}])
    expect(page.locator(".leaderboard strong")).to_have_text("5.00")
    expect(export.get_by_role("link", name="LaTeX")).to_be_focused()
    page.keyboard.press("Escape")
    expect(export.locator("summary")).to_be_focused()
    expect(export.locator(".popup")).to_be_hidden()

    more = open_menu(page.get_by_role("navigation"), "More")
    expect(more).to_be_in_viewport(ratio=1)
    page.mouse.click(2, 790)
    expect(more).to_be_hidden()

    expect(page.locator(".view-options summary")).to_have_text("Options 3 set")
    page.get_by_role("link", name="Reset Score").click()
    expect(page.locator(".view-options li > span")).to_have_text(["Scale log"])
    assert page.url == f"{viewer.url}/?env=Menus&y=log"


def test_an_update_keeps_the_scroll_and_the_selected_text(viewer, page):
    folder = write_run(viewer.watched / "kept", [1], env="Kept")
    page.set_viewport_size({"width": 1440, "height": 400})
    page.goto(f"{viewer.url}/?env=Kept")
    page.get_by_role("heading", name="Latest runs").select_text()
    page.evaluate("scrollTo(0, 120)")
    append_rows(folder, [{"step": 200, "eval_return": 5}])
    expect(page.locator(".leaderboard strong")).to_have_text("5.00")
    assert page.evaluate("[scrollY, String(getSelection())]") == [120, "Latest runs"]


def test_the_verdict_is_in_plain_words(viewer, page):
    write_groups(viewer.watched, "Words", low=[1, 2, 3], high=[11, 12, 13], near=[2, 11, 20], once=[50])
    wait_until(lambda: len(viewer.client.runs(env="Words")) == 10)
    page.goto(f"{viewer.url}/compare?env=Words")
    verdict = page.locator(".verdict")
    expect(verdict).to_contain_text("A scores 38.0 more than B: 50.0 against 12.0. That says little yet")
    page.locator("select[name=a]").select_option(label="low")
    # Welch's interval on 4 degrees of freedom: 10 ± 2.776 · sqrt(2 / 3).
    expect(verdict).to_contain_text("B scores 10.0 more than A: 12.0 against 2.00.")
    expect(verdict).to_contain_text("its lead is 7.73 to 12.3")
    expect(verdict).to_contain_text("A run of B beats a run of A in 100%")
    expect(page.locator(".differences tbody td")).to_have_text(["algorithm", "low", "high"])
    page.locator("select[name=a]").focus()
    page.keyboard.press("ArrowDown")
    expect(verdict).to_contain_text("That may be luck")
    expect(page.locator("select[name=a]")).to_be_focused()
    page.go_back()
    expect(page.get_by_role("heading", name="high is better")).to_be_visible()
    page.locator("select[name=a]").select_option(label="high")
    expect(page.locator("[data-key=problem]")).to_contain_text("the same configuration")


def test_chosen_runs_are_drawn_and_their_configurations_judged(viewer, race, page):
    ids = [run["id"] for run in viewer.client.runs(env="Race", sort="name") if run["seed"] == 1]
    page.goto(f"{viewer.url}/compare?runs={','.join(ids)}")
    names = wait_for_chart(page.locator(".chart"), "lines.map(line => line.name)")
    assert names == ["fast one, seed 1", "slow one, seed 1"]
    expect(page.locator(".chosen th code")).to_have_text(["algorithm"])
    expect(page.get_by_role("heading", name="fast one is better")).to_be_visible()
    refused = viewer.api.get(f"{viewer.url}/compare", params={"runs": ",".join(map(str, range(51)))})
    assert (refused.status_code, "at most 50" in refused.text) == (422, True)


def test_a_ray_folder_opens_as_it_is(viewer, page):
    for lr, seed in ((0.01, 0), (0.01, 1), (0.001, 0), (0.001, 1)):
        config = {"env": "Tune-v0", "lr": lr, "seed": seed}
        rows = (
            {
                "training_iteration": n,
                "num_env_steps_sampled_lifetime": 4000 * n,
                "env_runners": {"episode_return_mean": 1000 * lr * n + seed / 10},
                "config": config,
            }
            for n in (1, 2, 3)
        )
        trial = f"ray_results/PPO/PPO_Tune-v0_ab12c_0000{seed}_{seed}_lr={lr}_2026-01-02_03-04-05"
        files = {
            "result.json": jsonl(*rows),
            "params.json": json.dumps(config),
            "checkpoint_000003/state": str(lr),
        }
        write_files(viewer.watched / trial, files)
    page.goto(f"{viewer.url}/?env=Tune-v0")
    expect(page.locator(".leader")).to_contain_text("ppo lr=0.01 leads with 30.1, clear of the rest")
    wait_for_chart(page.locator(".chart"), "lines.at(-1).x.join() === '4000,8000,12000'")
    page.get_by_role("link", name="ppo lr=0.01", exact=True).click()
    page.locator(".runs tbody tr").first.get_by_role("link").first.click()
    expect(page.locator("figure[data-key=train_return]")).to_contain_text("env_runners/episode_return_mean")
    with page.expect_download() as download:
        page.get_by_role("link", name="checkpoint_000003").click()
    assert download.value.path().read_text() == "0.01"


@pytest.mark.parametrize(
    ("zone", "shown"), [("Asia/Tokyo", "Jan 2, 2026, 8:30"), ("America/Lima", "Jan 1, 2026, 6:30")]
)
def test_times_are_in_the_viewers_zone(viewer, browser, zone, shown):
    write_run(viewer.watched / zone, [1], env=zone, created_at="2026-01-01T23:30:00+00:00")
    with browser.new_page(timezone_id=zone, locale="en-US") as page:
        page.goto(f"{viewer.url}/?env={zone}")
        expect(page.locator("time")).to_contain_text(shown)


def test_the_theme_follows_the_system_until_one_is_chosen(race, page):
    page.emulate_media(color_scheme="dark")
    page.goto(race)
    chart = page.locator(".chart")
    wait_for_chart(chart, "chart.layout.paper_bgcolor === '#1b1f26'")
    page.get_by_role("button", name="Dark theme", pressed=True).click()
    wait_for_chart(chart, "chart.layout.paper_bgcolor === '#fff'")
    open_menu(page.get_by_role("navigation"), "More").get_by_role("link", name="SQL").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
