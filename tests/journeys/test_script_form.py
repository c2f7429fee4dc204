"""The submit form with a declared script."""

import pytest
from playwright.sync_api import expect

from harness import ROOT, Server

pytestmark = pytest.mark.slow


def test_a_script_gets_only_its_own_fields_and_can_be_run_again(page, tmp_path):
    with Server(tmp_path, "--workers=0", "--scripts", ROOT / "examples/script/scripts.toml") as server:
        page.goto(f"{server.url}/submit")
        page.select_option("[name=algorithm]", "qlearn")
        expect(page.locator("[name=model]")).to_be_hidden()
        page.fill("[name=seeds]", "4")
        page.fill("[name='params.epsilon']:enabled", "much")
        page.click("[type=submit]")
        expect(page.get_by_text("should be a number, got 'much'")).to_be_visible()
        page.fill("[name='params.epsilon']:enabled", "0.25")
        page.click("[type=submit]")
        page.click("[data-key=again]")
        expect(page.locator("#differences")).to_contain_text("The settings are those of that run")
        [run] = server.client.runs()
        assert run["params"] == {"learning_rate": 0.5, "gamma": 0.99, "epsilon": 0.25, "anneal": True}
        page.goto("about:blank")
