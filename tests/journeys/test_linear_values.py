"""Typing `lin_3e-4` and gSDE's options into the submit form."""

import shutil

from playwright.sync_api import expect

from harness import ROOT, wait_until


def test_running_again_with_a_linear_value(page, empty_server):
    [stored] = (ROOT / "tests/formats/sde6/runs").iterdir()
    shutil.copytree(stored, empty_server.data / "runs" / stored.name)
    [old] = wait_until(empty_server.client.runs)
    page.goto(f"{empty_server.url}/submit?from={old['id']}")
    expect(page.locator("#differences")).to_contain_text("The settings are those of that run")
    page.locator("[name='params.learning_rate']:enabled").fill("lin_1e-3")
    expect(page.locator("#differences")).to_contain_text("learning_rate_schedule: constant → linear")
    page.locator("#spec [type=submit]").click()
    page.wait_for_url("**/runs/*")
    [new] = [run for run in empty_server.client.runs() if run["id"] != old["id"]]
    assert new["params"] == old["params"] | {"learning_rate": 0.001, "learning_rate_schedule": "linear"}
    # It is at its default, so neither run stores it.
    assert len(empty_server.client.runs(where="use_expln=false")) == 2
