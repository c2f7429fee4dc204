"""Every page: by axe-core's rules in both themes, at a phone's width, and with the keyboard alone."""

import json
import shutil
from importlib import import_module
from pkgutil import iter_modules
from typing import get_type_hints

import pytest
from fastapi.responses import HTMLResponse, Response
from playwright.sync_api import expect

import rlboard
from browsing import grave_violations, option, wait_for_charts, wait_for_script, write_groups
from foreign import write_files
from harness import ROOT, Server, write_run
from rlboard.app.web import pages

COLOUR_RULES = ["color-contrast", "link-in-text-block"]
PAGES = (
    "/",
    "/runs",
    "/runs/ppo-cartpole-v1-s0-6f1611d2",
    "/runs/broken",
    "/runs/{queued}",
    "/runs/absent",
    "/sweeps",
    "/sweeps/pb2-cartpole-v1-0fd122a2",
    "/sweeps/{grid}",
    "/studies",
    "/studies/study-entropy-08c35a37",
    "/submit/study?like=study-entropy-08c35a37",
    "/compare?env=Duel",
    "/compare?runs=Duel-good-0,Duel-poor-1",
    "/aggregate",
    "/sql?query=FROM runs",
    "/sql?query=wrong",
    "/folders",
    "/folders?table={table}&scope={table}&step_key=tick&return_key=gain",
    "/submit?method=pb2",
    "/submit/baseline",
    "/evaluations?env=CartPole-v1",
)
IN_OTHER_TESTS = ("/docs", "/login")
# Plotly's drawings are most of a page's elements, and are one image to a screen reader.
WITHOUT_DRAWINGS = {"exclude": [".chart > *"]}
# Menus with the same title are alike, and each open one hides some of the page from axe.
UNFOLD = """() => {
    const titles = new Set();
    for (const each of document.querySelectorAll('main details:not(.menu)')) each.open = true;
    for (const menu of document.querySelectorAll('details.menu')) {
        const title = menu.closest('header, #selection, main').tagName + menu.firstElementChild.textContent;
        menu.open = !titles.has(title);
        titles.add(title);
    }
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Runs in every state, a population, a grid, and a folder with something skipped."""
    data = shutil.copytree(ROOT / "tests/formats/v5", tmp_path_factory.mktemp("site") / "data")
    shutil.copytree(ROOT / "tests/formats/study1", data, dirs_exist_ok=True)
    write_groups(data / "runs", "Duel", good=[90, 91, 92], close=[40, 85, 130], poor=[10, 11, 12])
    broken = write_run(
        data / "runs" / "broken",
        [1],
        env="Duel",
        algorithm="poor",
        seed=9,
        tags=["odd"],
        format_version=1,
        versions={},
    )
    (broken / "status.json").write_text(
        json.dumps({"state": "failed", "error": "Boom", "traceback": "line 1"})
    )
    watched = write_files(tmp_path_factory.mktemp("watched"), {"mine/ticks.csv": "tick,gain\n1,5\n"})
    with (
        Server(data, "--workers=0", "--watch", watched) as server,
        rlboard.start_run(env="Duel", algorithm="live", seed=0, data=data) as run,
    ):
        run.log(100, {"eval_return": 5})
        base = {"env": "CartPole-v1", "algorithm": "ppo"}
        grid = server.client.submit_sweep(method="grid", base=base, space={"gamma": [0.9, 0.99]})
        server.ids = {"grid": grid["id"], "queued": grid["runs"][0], "table": watched / "mine" / "ticks.csv"}
        yield server


def check(page):
    wait_for_charts(page)
    page.evaluate(UNFOLD)
    assert grave_violations(page, WITHOUT_DRAWINGS) == []
    # A real click would close the menus.
    page.get_by_role("button", name="Dark theme").dispatch_event("click")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    # A theme changes nothing but colours.
    assert grave_violations(page, WITHOUT_DRAWINGS, runOnly=COLOUR_RULES) == []
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 390, "height": 800})
    wait_for_script(page, "document.documentElement.scrollWidth <= 390")


@pytest.mark.parametrize("path", PAGES)
def test_a_page(site, page, path):
    assert page.goto(site.url + path.format(**site.ids)).ok == (path != "/runs/absent")
    if path == "/runs":
        page.get_by_label("Select all on this page").check()
    check(page)


def test_every_page_is_checked():
    modules = [import_module(f"{pages.__name__}.{each.name}") for each in iter_modules(pages.__path__)]
    routes = [route for module in modules if hasattr(module, "router") for route in module.router.routes]
    paths = [path.partition("?")[0] for path in (*PAGES, *IN_OTHER_TESTS)]
    found = {
        route.path: any(map(route.path_regex.fullmatch, paths))
        for route in routes
        if "GET" in route.methods and get_type_hints(route.endpoint)["return"] in (HTMLResponse, Response)
    }
    assert {"/", "/login", "/runs/{run_id}"} <= found.keys()
    assert [path for path, is_checked in found.items() if not is_checked] == []


def test_the_api_reference(site, page):
    page.goto(f"{site.url}/docs")
    page.get_by_text("Submit Runs").click()
    page.get_by_role("button", name="Try it out").click()
    check(page)


def test_the_login_and_the_empty_overview(page, tmp_path):
    with Server(tmp_path, "--workers=0", RLBOARD_TOKEN="a-token-of-some-length") as server:
        page.goto(server.url)
        check(page)
        page.get_by_role("button", name="Dark theme").click()
        page.get_by_label("Token").fill(server.token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No runs yet")).to_be_visible()
        check(page)


def test_axe_does_find_a_fault(site, page):
    page.goto(f"{site.url}/sql")
    page.get_by_role("heading", name="SQL").evaluate("heading => heading.style.color = '#eee'")
    assert [each[0] for each in grave_violations(page)] == ["color-contrast"]
    assert grave_violations(page, runOnly=COLOUR_RULES) == grave_violations(page)


def test_the_keyboard_reaches_the_weights_and_the_search(site, page):
    page.goto(f"{site.url}/?env=CartPole-v1")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    passed = []
    while "Download best weights" not in passed:
        page.keyboard.press("Tab")
        passed.append(page.evaluate("document.activeElement.innerText"))
        assert len(passed) < 20
    assert "Runs" not in passed
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename.endswith(".safetensors")
    page.goto(f"{site.url}/runs")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox").first).to_be_focused()


def test_a_phone_folds_the_options_away(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url)
    expect(page.get_by_label("Scale")).to_be_hidden()
    page.get_by_role("combobox", name="Environment").select_option("Duel")
    expect(page.locator(".panel")).to_have_count(1)
    option(page, "Scale").select_option("log")
    expect(page.get_by_role("link", name="Reset Scale")).to_be_attached()
    expect(page.locator(".toolbar")).to_be_in_viewport(ratio=1)
