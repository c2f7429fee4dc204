"""Studies in the browser: from a board's tie to the weights, and the form."""

import re

from playwright.sync_api import expect

from browsing import grave_violations, open_menu, write_groups
from harness import QUICK, weights_of


def test_a_tie_is_settled_and_gives_the_winners_weights(service, page, tmp_path):
    base = QUICK | {"env": "Tied-v0", "seeds": [0, 1], "steps": 200, "project": "tied"}
    for name, rate in (("quick", 0.02), ("frozen", 1e-9)):
        params = QUICK["params"] | {"learning_rate": rate}
        service.client.wait(service.client.submit(base, name=name, params=params))
    # This score never varies, so two seeds of each may be luck, and the first look's five settle it.
    page.goto(f"{service.url}/?project=tied&rank_by=learning_rate")
    expect(page.locator(".leader")).to_contain_text("too close to call")
    expect(page.locator(".panel .status")).to_have_text("Too close to call")
    expect(page.locator(".panel .primary")).to_have_text("Settle it with a study")
    expect(page.get_by_text("Confirm on fresh seeds")).to_have_count(0)
    page.get_by_role("button", name="Settle it with a study").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("listitem")).to_have_text(["quick", "frozen"])
    dialog.get_by_label("Margin").fill("-1")
    expect(dialog.locator(".problem")).to_contain_text("0")
    dialog.get_by_label("Margin").fill("")
    expect(dialog).to_contain_text("It takes 10 to 60 runs")
    assert grave_violations(page) == []
    assert service.client.studies("tied") == []
    dialog.get_by_role("button", name="Start the study").dblclick()

    expect(page.locator(".sentence")).to_contain_text("quick is the winner")
    [study] = map(service.client.study, service.client.studies("tied"))
    assert page.url == f"{service.url}/studies/{study['id']}?project=tied"
    expect(page.locator(".variants .seed")).to_have_count(10)
    expect(page.locator(".looks")).to_contain_text("frozen was dropped")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the winner's weights").click()
    download.value.save_as(tmp_path / "best")
    best = service.data / "runs" / study["results"]["Tied-v0"]["best_run"]
    assert (tmp_path / "best").read_bytes() == weights_of(best, "best")

    with page.expect_download() as report:
        page.get_by_role("link", name="Report").click()
    assert "quick is the winner" in report.value.path().read_text()

    page.go_back()
    expect(page.locator(".panel .status")).to_have_text("Clear winner")
    expect(page.locator(".panel .primary")).to_have_text("Download best weights")
    expect(
        open_menu(page.locator(".panel"), "More").get_by_role("link", name="See the study")
    ).to_be_visible()
    expect(page.get_by_text("Settle it with a study").locator("visible=true")).to_have_count(0)


def test_the_form_tells_all_mistakes_and_keeps_what_was_typed(viewer, page):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{viewer.url}/studies")
    page.get_by_role("link", name="Start a study").click()
    names, changes = page.locator("[name=variant-name]"), page.locator("[name=variant-text]")
    names.nth(1).fill("<b>eager</b>")
    changes.nth(1).fill("ent_coef=x, evaluation.every=1,000")
    page.get_by_label("Seeds in a batch").fill("1")
    page.get_by_label("Other settings").fill("gamma")
    page.get_by_role("button", name="Start the study").click()
    expect(page.locator("#other-problems")).to_have_text("Nothing was queued: 3 fields need correcting.")
    expect(page.locator(".variant .problem").nth(3)).to_contain_text("ent_coef: ")

    page.reload()
    expect(changes.nth(1)).to_have_value("ent_coef=x, evaluation.every=1,000")
    changes.nth(1).fill("ent_coef=0.01, net_arch=[8, 8]")
    page.get_by_label("Seeds in a batch").fill("2")
    page.get_by_label("Most seeds").fill("4")
    page.get_by_label("Other settings").fill("gamma=0.9, evaluation.every=1,000")
    page.get_by_role("button", name="Add a baseline").click()
    expect(page.locator("#cost")).to_contain_text("3 variants on 1 environment. It takes 5 to 9 runs")
    page.get_by_role("button", name="Start the study").dblclick()
    expect(page.locator(".variants .named")).to_have_text(["base", "<b>eager</b>", "random baseline"])
    [study] = map(viewer.client.study, viewer.client.studies())
    assert study["spec"]["variants"]["<b>eager</b>"] == {"params": {"ent_coef": 0.01, "net_arch": [8, 8]}}
    assert study["spec"]["base"] == {
        "params": {"gamma": 0.9},
        "evaluation": {"every": 1000},
        "algorithm": "ppo",
    }

    for button, state in (("Pause", "paused"), ("Resume", "queued"), ("Cancel", "cancelled")):
        open_menu(page, "Manage")
        page.get_by_role("button", name=button).click()
        expect(page.locator("h1 .state")).to_have_text(state)
    page.get_by_role("link", name="Study them again").click()
    expect(changes.nth(1)).to_have_value("ent_coef=0.01, net_arch=[8,8]")
    expect(page.locator("#cost")).to_contain_text("It takes 5 to 9 runs")
    page.go_back()
    open_menu(page, "Manage").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No studies yet")).to_be_visible()


def test_another_tools_tie_has_a_reason_and_no_button(viewer, page):
    write_groups(viewer.watched, "Duel", good=[90, 91, 92], close=[40, 85, 130])
    for path in ("/?env=Duel", "/compare?env=Duel"):
        page.goto(viewer.url + path)
        expect(page.locator(".tie")).to_have_text(re.compile("No study can settle.*rlboard did not train"))
        expect(page.get_by_role("button", name="Settle it with a study")).to_have_count(0)
