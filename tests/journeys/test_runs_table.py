"""The table of runs, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from browsing import open_menu
from harness import append_rows, wait_until, write_run

SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}


@pytest.fixture(scope="module")
def grid(viewer):
    """Run n of 60 has a width of 2n, and scores 100 - n."""
    for n in range(60):
        params = {"width": 2 * n, "rate": [0.1, 0.01, 0.001][n % 3], "depth": 2}
        write_run(viewer.data / "runs" / f"grid-{n}", [100 - n], env="Grid", name=f"g{n}", params=params)
    wait_until(lambda: len(viewer.client.runs(env="Grid")) == 60)
    return f"{viewer.url}/runs?env=Grid"


def names(page):
    return page.locator(".runs td.wrap a:first-child")


def add_filter(page, field, sign, value):
    page.get_by_label("Field").fill(field)
    page.get_by_label("Test").select_option(sign)
    page.get_by_label("Value").fill(value)
    page.keyboard.press("Enter")


def answer(page, button, accept=True):
    """The question that the button asked."""
    asked = []
    page.once(
        "dialog", lambda each: (asked.append(each.message), each.accept() if accept else each.dismiss())
    )
    open_menu(page, "Manage").get_by_role("button", name=button).click()
    return asked[0]


def test_filters_sorting_and_search_are_in_the_address_and_back_undoes_each(grid, page):
    page.goto(grid)
    page.get_by_text("Add a filter").click()
    add_filter(page, "widht", "<", "14")
    expect(page.get_by_role("alert").first).to_have_text("unknown field 'widht', the nearest is 'width'")
    expect(page).to_have_url(grid)
    add_filter(page, "width", "<", "14")
    page.get_by_role("link", name="width", exact=True).click()
    expect(names(page)).to_have_text([f"g{n}" for n in range(7)])
    page.get_by_text("Add a filter").click()
    add_filter(page, "rate", "!=", "0.01")
    expect(names(page)).to_have_text(["g0", "g2", "g3", "g5", "g6"])
    expect(page).to_have_url(f"{grid}&sort=width&where=width%3C14&where=rate!=0.01")
    with page.expect_download() as download:
        open_menu(page, "Export").get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 5

    page.get_by_role("button", name="width < 14").click()
    page.get_by_label("Value").fill("100")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_count(33)
    page.keyboard.press("/")
    page.keyboard.type("g4")
    expect(names(page)).to_have_count(6)
    page.keyboard.type("5")
    expect(names(page)).to_have_text(["g45"])
    page.go_back()
    expect(names(page)).to_have_count(33)
    expect(page.get_by_role("searchbox", name="Search")).to_have_value("")
    page.get_by_role("link", name="Remove the filter width<100").click()
    expect(names(page)).to_have_count(40)

    page.goto(f"{grid}&where=width>wide")
    expect(page.locator("main .notice")).to_have_text("width > needs a number, got 'wide'")
    page.get_by_role("link", name="Remove the filter width").click()
    expect(page.locator(".pager")).to_contain_text("1 to 50 of 60")


def test_columns_are_chosen_and_a_phone_shows_them_all(grid, page):
    page.goto(f"{grid}&sort=-final&columns=final,seed")
    page.get_by_text("Columns", exact=True).click()
    page.get_by_role("checkbox", name="seed", exact=True).uncheck()
    page.get_by_role("button", name="Add parameters that differ").click()
    expect(page.get_by_role("columnheader")).to_contain_text(["Run", "Final", "rate", "width"])
    expect(page).to_have_url(f"{grid}&sort=-final&columns=final,rate,width")
    page.keyboard.press("Escape")
    expect(page.get_by_text("Columns", exact=True)).to_be_focused()

    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    cells = page.locator("tr[data-key=grid-1] td.num")
    expect(cells).to_have_text(["99.0", "0.01", "2"])
    expect(cells.last).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_selection_outlasts_updates_and_back_and_takes_in_all_that_match(viewer, grid, page):
    page.goto(f"{grid}&sort=-final")
    bar, boxes = page.locator("#selection"), page.locator("tbody .tick input")
    boxes.nth(1).click()
    boxes.nth(3).click(modifiers=["Shift"])
    append_rows(viewer.data / "runs" / "grid-2", [{"step": 2000, "eval_return": 500}])
    expect(names(page).first).to_have_text("g2")
    expect(page.locator("tr:has(:checked) td.wrap")).to_have_text(["g2", "g1", "g3"])
    expect(page.get_by_label("Select grid-3", exact=True)).to_be_focused()
    compare = bar.get_by_role("link", name="Compare")
    expect(compare).to_have_attribute("href", "/compare?runs=grid-1,grid-2,grid-3")
    report = bar.get_by_role("link", name="Report")
    expect(report).to_have_attribute("href", "/api/v1/report?runs=grid-1,grid-2,grid-3")
    assert viewer.api.get(viewer.url + report.get_attribute("href")).is_success
    with page.expect_download() as download:
        open_menu(bar, "Export").get_by_role("button", name="Markdown").click()
    assert download.value.suggested_filename == "runs.md"
    assert re.findall(r"grid-(\d+)", download.value.path().read_text()) == ["2", "1", "3"]
    page.goto(f"{viewer.url}/healthz")
    page.go_back()
    expect(bar).to_contain_text("3 selected")

    page.get_by_role("button", name="Select all 60 that match").click()
    expect(bar).to_contain_text("60 selected, 10 not on this page")
    expect(compare).to_be_hidden()
    assert answer(page, "Delete", accept=False).startswith("Delete 60 runs, 10 of them not on this page?")
    open_menu(page, "Manage").get_by_role("button", name="Tag").click()
    page.keyboard.type('wide, "a, b"\n')
    expect(bar.get_by_role("status")).to_have_text("Tagged 60 runs.")
    assert [run["tags"] for run in viewer.client.runs(env="Grid")] == [["wide", "a, b"]] * 60


def test_runs_are_cancelled_and_deleted_together_and_refusals_are_counted(viewer, page):
    runs = viewer.client.submit(SPEC, seeds=[0, 1, 2], tags=["doomed"])
    viewer.client.cancel(runs[0])
    page.goto(f"{viewer.url}/runs?tag=doomed")
    report = page.locator("#selection").get_by_role("status")
    page.get_by_label("Select all on this page").check()
    assert answer(page, "Delete").startswith("Delete 3 runs?")
    expect(report).to_have_text("Deleted 1 run. 2 runs not deleted: the run is queued; cancel it first.")
    assert answer(page, "Cancel runs").startswith("Cancel 2 runs?")
    expect(page.locator(".runs .state")).to_have_text(["cancelled"] * 2)
    expect(report).to_have_text("Cancelled 2 runs.")
    assert answer(page, "Delete").startswith("Delete 2 runs?")
    expect(report).to_have_text("Deleted 2 runs.")
    assert viewer.client.runs(tag="doomed") == []
