"""Saying on the Folders page what a table's columns are."""

import pytest
from playwright.sync_api import expect

from browsing import wait_for_chart
from foreign import write_files
from harness import Server, wait_until, write_run
from odd_tables import HEADERLESS, SWEEP


@pytest.fixture
def server(tmp_path):
    (watched := tmp_path / "watched").mkdir()
    with Server(tmp_path / "data", "--workers=0", "--watch", watched) as server:
        server.watched = watched
        yield server


def open_folders(page, server, files):
    write_files(server.watched, files)
    page.goto(f"{server.url}/folders")


def card_of(page, name):
    return page.locator(".unmapped").filter(has=page.get_by_role("heading", name=name, exact=True))


def choose(card, **columns):
    for title, column in columns.items():
        card.get_by_label(title.replace("_", " "), exact=True).select_option(column)


def test_a_table_is_previewed_through_live_updates_and_second_thoughts_saved_and_forgotten(server, page):
    open_folders(page, server, {"sweep/outcome.csv": SWEEP})
    card = card_of(page, "sweep/outcome.csv")
    expect(card.locator(".first-rows tbody tr").first).to_contain_text("Mazewide0.10100104")
    choose(card, Step="tick", Return="tick")
    expect(card.locator(".notice")).to_have_text("Return: 'tick' is already the step.")
    choose(card, Return="gain", Seed="draw", Environment="world", Configuration="rate")
    card.get_by_label("Configuration, column 2").select_option("shape")
    expect(card.locator("h3")).to_contain_text("8 runs of 4 configurations")

    card.get_by_label("Environment's name").press_sequentially("Half")
    write_files(server.watched, {"added/first.csv": "a,b\n1,2\n"})
    write_run(server.watched / "known", [1])
    expect(page.locator(".unmapped")).to_have_count(2)
    expect(page.locator("section", has_text="read-only")).to_contain_text("1 run")
    expect(card.get_by_label("Environment's name")).to_be_focused()
    expect(card.get_by_label("Environment's name")).to_have_value("Half")
    choose(card, Environment="")
    expect(card.locator(".previewed tbody td").nth(1)).to_have_text("Half")
    page.go_back()
    expect(card.get_by_label("Environment", exact=True)).to_have_value("world")
    page.reload()
    cells = card.locator(".previewed tbody tr").nth(1).locator("td:not(:first-child)")
    expect(cells).to_have_text(["Maze", "1", "rate=0.1 shape=wide", "3", "300", "305.0"])
    assert server.client.key_choices() == []

    card.get_by_role("button", name="Save").click()
    expect(card.get_by_role("status")).to_have_text("Saved for this file.")
    assert len(server.client.runs(env="Maze")) == 4
    choose(card, Seed="")
    card.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="outcome.csv").click()
    expect(card.get_by_label("Seed", exact=True)).to_have_value("draw")
    card.get_by_role("button", name="Forget").click()
    expect(card).to_contain_text("The table still gives no runs")
    expect(card.get_by_label("Seed", exact=True)).to_have_value("")
    assert server.client.key_choices() == []


def test_a_choice_for_one_file_is_widened_from_its_runs_page_to_the_folder(server, page):
    open_folders(page, server, HEADERLESS)
    card = card_of(page, "plain/try4.csv")
    card.get_by_role("button", name="Save").click()
    expect(card.get_by_role("alert")).to_have_text("Choose a column first.")
    choose(card, Step="1", Return="2")
    card.get_by_role("button", name="Save").click()
    [run] = wait_until(server.client.runs)

    page.goto(f"{server.url}/runs/{run['id']}")
    page.get_by_role("link", name="Choose the columns of try4.csv").click()
    page.wait_for_url("**#chosen")
    choose(card, Seed="the file's name")
    card.get_by_label("Apply to").select_option("all files under watched/plain")
    expect(card.locator("h3")).to_contain_text("3 runs of 1 configuration")
    card.get_by_role("button", name="Save").click()
    expect(card.get_by_role("status")).to_have_text("Saved for all files under watched/plain.")
    assert [each["scope"] for each in server.client.key_choices()] == [str(server.watched / "plain")]
    assert [run["seed"] for run in server.client.runs(sort="seed")] == [3, 4, 5]
    page.get_by_role("button", name="Forget the choice for").click()
    wait_until(lambda: not server.client.runs())


def test_hundreds_of_skipped_files_are_folded_and_any_can_be_opened(server, page):
    files = {f"many/{n}.csv": "tick,gain\n1,2\n" for n in range(100, 300)}
    open_folders(page, server, files | {f".hidden{n}/a": "" for n in range(100)})
    expect(page.locator("summary", has_text="100 hidden")).to_be_visible()
    page.locator("summary", has_text="197 skipped").click()
    expect(page.locator(".unmapped")).to_have_count(3)
    page.get_by_role("link", name="Choose columns of many/250.csv").click()
    expect(page.locator(".unmapped h2").first).to_have_text("many/250.csv")
    (server.watched / "many" / "250.csv").unlink()
    expect(page.locator("[data-key=problem]")).to_contain_text("is not a table")


def test_a_files_text_stays_text(server, page):
    text = "<img src=x onerror=alert(1)>&a=%41#'"
    open_folders(page, server, {f"{text}/{text}.csv": f"tick,{text},who\n1,2,{text}\n2,3,{text}\n"})
    card = page.locator(".unmapped")
    choose(card, Step="tick", Return=text, Configuration="who")
    card.get_by_label("Environment's name").fill(text)
    card.get_by_role("button", name="Save").click()
    expect(card.get_by_role("status")).to_have_text("Saved for this file.")
    expect(card.locator(".previewed tbody td").nth(1)).to_have_text(text)
    assert page.locator("main img").count() == 0
    page.get_by_role("button", name="Forget the choice for").click()
    wait_until(lambda: not server.client.key_choices())


def test_charts_and_the_runs_page_say_what_the_steps_count(empty_server, page):
    files = {"a/log.csv": "episode,reward\n1,5\n2,7\n", "b/log.csv": "step,reward\n100,5\n200,6\n"}
    write_files(empty_server.data / "runs", files)
    for name in "ab":
        empty_server.client.choose_run_keys(empty_server.client.run(name), env_name="Pole")
    page.goto(f"{empty_server.url}/runs/a")
    expect(page.locator(".facts dt").nth(3)).to_have_text("Episodes")
    wait_for_chart(page.locator(".chart").first, "chart.layout.xaxis.title.text === 'episodes'")
    page.goto(f"{empty_server.url}/?env=Pole")
    mixed = "episodes or steps (the runs differ)"
    expect(page.locator(".chart .xtitle").first).to_have_text(mixed)
