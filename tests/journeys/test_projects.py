"""Projects in the dashboard, in headless Chromium."""

from playwright.sync_api import expect

from browsing import open_menu
from harness import wait_until
from made_runs import make_run


def test_a_project_is_made_chosen_and_followed(empty_server, page):
    url, client = empty_server.url, empty_server.client
    for name in ("one", "two", "three"):
        make_run(empty_server.data / "runs", 1, name=name, run_id=name)
    wait_until(lambda: len(client.runs()) == 3)
    page.goto(f"{url}/runs")
    switcher, names = page.locator("#project-switcher select"), page.locator(".runs td.wrap a:first-child")
    expect(switcher).to_have_count(0)

    for name in ("one", "two"):
        page.get_by_label(f"Select {name}").check()
    open_menu(page, "Manage").get_by_role("button", name="Move", exact=True).click()
    page.get_by_label("To the project").fill("R&D")
    page.keyboard.press("Enter")
    expect(switcher.locator("option")).to_have_text(["All projects", "R&D", "No project"])

    switcher.select_option("R&D")
    page.wait_for_url(f"{url}/runs?project=R%26D")
    expect(names).to_have_text(["one", "two"])
    page.get_by_label("Search").fill("one")
    expect(names).to_have_text(["one"])
    names.click()
    page.wait_for_url(f"{url}/runs/one?project=R%26D")

    # The page follows its run, and so do the links in the header.
    page.get_by_text("Edit name, tags and notes").click()
    page.locator("form[data-edit]").get_by_label("Project").fill("later")
    page.get_by_role("button", name="Save").click()
    expect(switcher).to_have_value("later")
    page.get_by_role("banner").get_by_role("link", name="New run").click()
    page.wait_for_url(f"{url}/submit?project=later")
    field = page.locator("#spec [name=project]")
    expect(field).to_have_value("later")
    field.fill("newest")
    page.reload()
    expect(field).to_have_value("newest")
    expect(switcher).to_have_value("later")
    page.get_by_role("button", name="Submit").click()
    expect(page).to_have_url(f"{url}/?project=newest", timeout=60_000)
    assert len(client.runs(project="newest")) == 3
