"""Controlling runs, logging in and pruning, in headless Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from browsing import open_menu
from harness import ENDLESS, QUICK, Server, wait_until, write_run
from rlboard.rundir.checkpoints import state_steps

FULL, READ = "full-0123456789abcdef", "read-0123456789abcdef"
SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    data = tmp_path_factory.mktemp("guarded")
    with Server(data, "--workers=0", RLBOARD_TOKEN=FULL, RLBOARD_READ_TOKEN=READ) as server:
        yield server


def press(page, name):
    page.get_by_role("button", name=name).click()


def manage(page, name):
    open_menu(page, "Manage").get_by_role("button", name=name).click()


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Log in")


def expect_state(page, state, *buttons):
    expect(page.locator("h1 .state")).to_have_text(state)
    expect(page.locator("[data-key=bar] .actions button")).to_have_text(list(buttons))


def marked_steps(page):
    chart = page.locator("figure[data-key=train_return] .chart")
    return chart.evaluate("chart => chart.layout?.shapes?.map(shape => shape.x0)")


def test_a_run_is_controlled_from_its_page_and_each_command_is_marked(service, page):
    run = service.training(ENDLESS | {"evaluation": {"every": 10**8, "episodes": 2}})
    page.goto(f"{service.url}/runs/{run['id']}")
    page.evaluate("window.sameDocument = true")
    expect_state(page, "running", "Checkpoint now", "Evaluate now", "Pause", "Cancel")
    manage(page, "Checkpoint now")
    expect(page.get_by_text("kept", exact=True)).to_be_visible()
    expect(page.locator("figure[data-key=eval_return]")).to_have_count(0)
    manage(page, "Evaluate now")
    expect(page.locator("figure[data-key=eval_return] .point")).to_have_count(1)

    page.get_by_text("Change a parameter").click()
    form = page.locator("[data-key=change]")
    form.get_by_role("combobox").select_option("gamma")
    form.get_by_role("textbox").fill("2")
    press(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("params.gamma: should be less than or equal to 1")
    form.get_by_role("textbox").fill(".5")
    press(page, "Apply")
    expect(page.locator(".settings tr", has_text="gamma")).to_contain_text("0.5")
    expect(page.get_by_role("alert")).to_have_count(0)

    manage(page, "Pause")
    expect_state(page, "paused", "Resume", "Cancel", "Delete")
    paused = service.client.run(run)
    press(page, "Resume")
    service.further(run, paused["step"] + 100)
    page.once("dialog", lambda dialog: dialog.dismiss())
    manage(page, "Cancel")
    assert "cancel" not in [event["kind"] for event in service.client.run(run)["events"]]
    page.once("dialog", lambda dialog: dialog.accept())
    manage(page, "Cancel")
    expect_state(page, "cancelled", "Delete")

    labels = ["checkpoint", "evaluate", "gamma=0.5", "pause", "resume", "cancel"]
    expect(page.locator("[data-key=history] td.wrap")).to_have_text(labels)
    steps = [event["step"] for event in service.client.run(run)["events"]]
    expect(page.locator("[data-key=history] td.num")).to_have_text([f"{step:,}" for step in steps])
    page.locator("figure[data-key=train_return]").scroll_into_view_if_needed()
    wait_until(lambda: marked_steps(page) == sorted(set(steps)))
    drawn = page.locator("figure[data-key=train_return] .shape-label-text").all_text_contents()
    assert ", ".join(drawn) == ", ".join(labels)
    area = page.locator("figure[data-key=train_return] .nsewdrag").bounding_box()
    first = page.locator("figure[data-key=train_return] .shape-label-text").first.bounding_box()
    assert first["x"] >= area["x"] - 1
    assert page.evaluate("window.sameDocument")


def test_a_finished_run_trains_for_more_steps_and_is_then_pruned(service, page):
    [run] = service.client.wait(service.client.submit(QUICK))
    page.goto(f"{service.url}/runs/{run['id']}")
    page.get_by_text("Train for more steps").first.click()
    page.get_by_label("Train for").fill("400")
    press(page, "Extend")
    expect(page.locator("figure[data-key=train_return] .shape-label-text")).to_have_text("extend to 1,000")
    assert marked_steps(page) == [600]
    service.until(run, state="finished", step=1000, pid=None)
    expect_state(page, "finished", "Delete")

    open_menu(page.get_by_role("navigation"), "More").get_by_role("link", name="Folders").click()
    disk = page.locator("[data-key=disk-use]")
    expect(disk.locator("dt")).to_have_text(["Runs", "Database", "Cache", "Free"])
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Prune")
    assert state_steps(Path(run["path"]))
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Prune")
    expect(disk.get_by_role("button")).to_have_count(0)
    assert not state_steps(Path(run["path"]))
    assert service.api.get(f"/runs/{run['id']}/checkpoints/best").status_code == 200


def test_logging_in_leads_to_the_page_that_was_asked_for_and_logging_out_closes_it(guarded, page):
    [run] = guarded.client.submit(SPEC, name="private")
    page.goto(f"{guarded.url}/runs?q=private")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_count(0)
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
    log_in(page, FULL)
    page.wait_for_url(f"{guarded.url}/runs?q=private")
    page.get_by_role("link", name="private").click()
    manage(page, "Pause")
    expect_state(page, "paused", "Resume", "Cancel", "Delete")

    press(page, "Log out")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert page.goto(f"{guarded.url}/runs/{run['id']}").status == 401


def test_a_page_whose_login_has_lapsed_asks_for_the_token(page, tmp_path):
    with Server(tmp_path, "--workers=0", RLBOARD_TOKEN=FULL) as server:
        page.goto(f"{server.url}/runs")
        with page.expect_response(lambda response: "/live?" in response.url):
            log_in(page, FULL)
    with Server(tmp_path, "--workers=0", port=server.url.rpartition(":")[2], RLBOARD_TOKEN=FULL[::-1]):
        log_in(page, FULL[::-1])
        expect(page.get_by_text("No runs yet")).to_be_visible()


def test_a_read_only_token_follows_runs_and_is_offered_no_control(guarded, page):
    page.goto(guarded.url)
    log_in(page, READ)
    expect(page.locator("header")).to_contain_text("read-only")
    [run] = guarded.client.submit(SPEC)
    write_run(guarded.data / "runs" / "foreign", [1, 2], env="E")
    for path in ("/", "/runs", "/folders", "/submit", "/runs/foreign", f"/runs/{run['id']}"):
        assert page.goto(guarded.url + path).ok
        assert page.locator("main button:visible:not(.link)").all_text_contents() == [], path
        expect(page.get_by_role("link", name="New run")).to_have_count(0)
        expect(page.locator("summary:visible", has_text="Manage")).to_have_count(0)
    guarded.client.pause(run)
    expect(page.locator("h1 .state")).to_have_text("paused")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    open_menu(page.get_by_role("navigation"), "More").get_by_role("link", name="SQL").click()
    page.wait_for_load_state()
    page.get_by_label("Query").press("Control+Enter")
    expect(page.locator(".answer")).to_contain_text("paused")


def test_the_api_docs_send_requests_with_the_login_and_lead_back(guarded, page):
    page.goto(f"{guarded.url}/docs")
    log_in(page, FULL)
    page.locator("#swagger-ui").get_by_text("Disk Use").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"prunable"')
    page.get_by_role("banner").get_by_role("link", name="New run").click()
    expect(page.locator("#curl")).to_contain_text('-H "Authorization: Bearer $RLBOARD_TOKEN"')
