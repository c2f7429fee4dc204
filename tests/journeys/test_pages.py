"""The pages in headless Chromium. The `page` fixture fails on any script error or outside request."""

import re

from playwright.sync_api import expect

import rlboard
from harness import ENDLESS, Server, append_rows, write_run

expect.set_options(timeout=60_000)

POINTS = (
    "[...document.querySelectorAll('.chart .scatterlayer .trace')].map(t => t.__data__[0].trace.x.length)"
)


def wait_for_points(page, condition):
    """`condition` is JavaScript about `drawn`, the number of points in each drawn trace."""
    page.wait_for_function(f"() => {{ const drawn = {POINTS}; return {condition}; }}")


def test_submit_watch_rank_and_download(service, page, tmp_path):
    page.goto(f"{service.url}/submit")
    page.get_by_label("Environment").first.fill("Structured-v")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".problem:visible")).to_contain_text("the nearest is 'Structured-v0'")

    page.get_by_label("Environment").first.fill("Structured-v0")
    page.locator("[name=steps]").fill("1,500")
    page.get_by_text("Parameters").click()
    gamma = page.locator("[name='params.gamma']:enabled")
    gamma.fill("2")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".problem:visible")).to_contain_text("less than or equal to 1")
    gamma.fill("0.5")
    expect(page.locator("#curl")).to_contain_text('"seeds":[0,1,2],"steps":1500,"params":{"gamma":0.5}')
    page.get_by_role("button", name="Submit").click()

    panel = page.locator("section", has=page.get_by_role("heading", name="Structured-v0"))
    expect(panel.locator("figure[data-key=eval_return] .scatterlayer .trace")).to_have_count(3)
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
    first = page.wait_for_function(drawn).json_value()
    page.wait_for_function(f"{drawn} > {first}")
    expect(page.locator(".log")).to_contain_text("toy_envs was imported")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 .state")).to_have_text("cancelled")
    assert page.evaluate("window.sameDocument")

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{service.url}/runs")
    assert service.api.get(f"/runs/{run['id']}").status_code == 404


def test_an_open_page_follows_appends_and_a_restart_and_keeps_what_is_typed(page, tmp_path):
    with Server(tmp_path, "--workers=0") as server:
        page.goto(server.url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        folder = write_run(tmp_path / "runs" / "a", [1, 2], env="E")
        wait_for_points(page, "drawn[0] === 2")
        page.get_by_label("Budget").press_sequentially("12")
        append_rows(folder, [{"step": 300, "eval_return": 77}])
        wait_for_points(page, "drawn[0] === 3")
        expect(page.locator(".leaderboard strong")).to_have_text("77.0")
        expect(page.get_by_label("Budget")).to_have_value("12")
        expect(page.get_by_label("Budget")).to_be_focused()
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
    expect(page.locator(".legendtext")).to_have_text(text)


def test_the_api_docs_load_from_this_server(viewer, page):
    page.goto(f"{viewer.url}/docs")
    expect(page.get_by_text(re.compile("api.*v1.*leaderboard"))).to_be_visible()
