"""The submit form with a declared script."""

import shutil

import pytest
from playwright.sync_api import expect

from browsing import open_menu
from harness import ROOT, Server

pytestmark = pytest.mark.slow


def test_a_script_gets_only_its_own_fields_and_can_be_run_again(page, tmp_path):
    scripts = shutil.copytree(ROOT / "examples/script", tmp_path / "script") / "scripts.toml"
    plain = '[plain]\ncommand = ["python", "qlearn.py", "{width}"]\nparams = {width = 8}\n'
    scripts.write_text(scripts.read_text() + plain)
    with Server(tmp_path / "data", "--workers=0", "--scripts", scripts) as server:
        page.goto(f"{server.url}/submit")
        page.select_option("[name=algorithm]", "qlearn")
        expect(page.locator("[name=model]")).to_be_hidden()
        page.fill("[name=seeds]", "4")
        page.fill("[name='params.epsilon']:enabled", "much")
        page.click("[type=submit]")
        expect(page.get_by_text("should be a number, got 'much'")).to_be_visible()
        page.fill("[name='params.epsilon']:enabled", "0.25")
        page.click("[type=submit]")
        open_menu(page, "Manage").get_by_role("link", name="Run again").click()
        expect(page.locator("#differences")).to_contain_text("The settings are those of that run")
        [run] = server.client.runs()
        assert run["params"] == {"learning_rate": 0.5, "gamma": 0.99, "epsilon": 0.25, "anneal": True}

        # The search starts from the script's own learning rate, which is 0.5.
        page.goto(f"{server.url}/submit?method=grid")
        page.select_option("[name=algorithm]", "qlearn")
        expect(page.get_by_label("Values", exact=True)).to_have_value("0.17, 0.5, 1")
        page.goto(f"{server.url}/submit?algorithm=plain&method=tpe")
        expect(page.locator("#curl")).to_contain_text('"space":{"width":{"choice":[8]}}')
        page.goto("about:blank")
