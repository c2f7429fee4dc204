"""What a chart draws when it is zoomed or added to, and that its files hold what is on screen."""

import csv

import pytest
from playwright.sync_api import expect

from browsing import open_menu, wait_for_chart, write_groups
from harness import wait_until, write_run


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def show(viewer, page, env, runs, address):
    wait_until(lambda: len(viewer.client.runs(env=env)) == runs)
    page.goto(viewer.url + address)
    return page.locator(".chart")


def test_a_box_in_the_positive_part_of_a_log_chart_keeps_its_lines(viewer, page):
    write_run(viewer.watched / "rising", range(-200, 251, 10), env="Rising")
    chart = show(viewer, page, "Rising", 1, "/?env=Rising&y=log")
    wait_for_chart(chart, "lines.length")
    area = chart.locator(".nsewdrag").bounding_box()
    page.mouse.move(area["x"] + area["width"] * 0.7, area["y"] + area["height"] * 0.02)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] * 0.95, area["y"] + area["height"] * 0.3, steps=5)
    page.mouse.up()
    low, high = wait_for_chart(chart, "chart.layout.yaxis.type === 'log' && chart.layout.yaxis.range")
    values = wait_for_chart(chart, "lines[0].y")
    assert 1 < 10**low < min(values) < max(values) < 10**high < 1000


def test_a_zoom_between_two_points_has_a_line_to_both_edges_and_the_file_follows_it(viewer, page):
    write_run(viewer.watched / "sparse", [1, 2, 3, 4, 5], env="Sparse")
    chart = show(viewer, page, "Sparse", 1, "/?env=Sparse&smoothing=0.6&zoom=Sparse/eval_return:240..260")
    assert wait_for_chart(chart, "lines[0]?.x") == [200, 300]
    page.goto(page.url.replace("240..260", "250..450"))
    drawn = wait_for_chart(chart, "lines[0]?.y")
    rows = downloaded(page, open_menu(page.locator("figure"), "Export").get_by_role("link", name="CSV"))
    assert [(row["step"], float(row["smoothed"])) for row in rows] == [("300", drawn[1]), ("400", drawn[2])]


def test_each_square_changes_its_own_line_and_no_other(viewer, page):
    write_groups(viewer.watched, "Dozen", **{f"a{n}": [n] for n in range(12)})
    chart = show(viewer, page, "Dozen", 12, "/?env=Dozen")
    looks = "Object.fromEntries(lines.map(({ name, line }) => [name, line.color + line.dash]))"
    before = wait_for_chart(chart, f"lines.length === 8 && {looks}")
    for click in ["Draw a0", "Draw a1", "Hide a11", "Hide a0", "Draw a2", "Draw a11", "Draw a0"]:
        verb, name = click.split()
        page.get_by_role("link", name=click, exact=True).click()
        count = len(before) + (1 if verb == "Draw" else -1)
        after = wait_for_chart(chart, f"lines.length === {count} && {looks}")
        assert [changed for changed, _ in before.items() ^ after.items()] == [name]
        assert len(set(after.values())) == count
        before = after


def test_a_phone_zooms_and_pans_with_buttons_and_shows_the_aggregates_verdicts(viewer, page):
    write_groups(viewer.watched, "Pocket", **{"a_long_name_" * 3: [1, 2], "another_name_" * 3: [3, 4]})
    page.set_viewport_size({"width": 390, "height": 800})
    chart = show(viewer, page, "Pocket", 4, "/?env=Pocket&zoom=Pocket/eval_return:100..200")
    wait_for_chart(chart, "lines.length")
    page.get_by_role("button", name="Zoom in").click()
    page.get_by_role("button", name="Pan right").click()
    wait_for_chart(chart, "chart.layout.xaxis.range.join() === '137.5,187.5'")

    page.goto(f"{viewer.url}/aggregate?env=Pocket")
    verdict = page.get_by_text("too few seeds to call", exact=True).bounding_box()
    assert verdict["x"] + verdict["width"] <= 390
    low, high = wait_for_chart(chart, "chart.layout.xaxis.range")
    page.get_by_role("button", name="Zoom in").click()
    zoomed = wait_for_chart(chart, "!chart.layout.xaxis.autorange && chart.layout.xaxis.range")
    assert zoomed[1] - zoomed[0] == pytest.approx((high - low) / 2)
    page.get_by_role("button", name="Zoom out").click()
    wait_for_chart(chart, "chart.layout.xaxis.autorange")


def test_the_file_of_runs_has_the_columns_on_screen_and_the_selected_rows(viewer, page):
    for n in range(60):
        write_run(viewer.watched / f"wide{n}", [n], env="Wide", width=n, depth=2)
    show(viewer, page, "Wide", 60, "/runs?env=Wide&columns=width,final,absent&sort=-width")
    rows = downloaded(page, open_menu(page, "Export").get_by_role("link", name="CSV"))
    assert (list(rows[0]), len(rows)) == (["id", "name", "width", "final", "absent"], 60)
    for place in (3, 1):
        page.locator("tbody .tick input").nth(place).check()
    assert downloaded(page, open_menu(page, "Export").get_by_role("link", name="CSV")) == [rows[1], rows[3]]
    page.get_by_role("button", name="Select all 60 that match").click()
    expect(page.locator("#selection")).to_contain_text("60 selected")
    menu = open_menu(page.locator("#selection"), "Export")
    assert downloaded(page, menu.get_by_role("button", name="CSV")) == rows
