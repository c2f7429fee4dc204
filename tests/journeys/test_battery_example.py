"""The manual's worked example, from the first submission to an ONNX file."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import yaml
from playwright.sync_api import expect

from browsing import open_menu
from harness import ENVIRONMENT, ROOT, ServerProcess
from manual import examples

*COMMANDS, SERVE = (shlex.split(each.text)[1:] for each in examples("sh") if each.page == "your-problem.md")
VERDICT = re.compile(
    r"On the same 30 held-out test episodes, ppo beats the baseline timer by ([\d.]+) in info/cost "
    r"\(\d+%; 95% interval ([\d.]+) to ([\d.]+)\)"
)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "examples" / "battery", tmp_path / "battery")


def assert_saves_most_of_a_euro(text):
    saving, low, high = map(float, VERDICT.search(text).groups())
    assert 0 < low < saving < high
    assert 0.55 < saving < 0.85


def assert_takes_only_allowed_actions(graph):
    """The three masks allow only selling, only waiting and only buying."""
    session = onnxruntime.InferenceSession(graph)
    inputs = {"observation": np.zeros((3, 15), np.float32), "action_mask": np.eye(3, dtype=bool)}
    assert session.run(["action"], inputs)[0].tolist() == [-1, 0, 1]


@pytest.mark.slow
def test_on_the_command_line(folder):
    printed = []
    for words in COMMANDS:
        if "RUN" in words:
            run = next(folder.glob("rlboard-data/runs/ppo-*")).name
            words = [run if word == "RUN" else word for word in words]
        command = [sys.executable, "-P", "-m", "rlboard", *words]
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed.append(done.stderr + done.stdout)
    _, timer, _, board, trace, _, worn, _ = printed
    assert_saves_most_of_a_euro(timer)
    assert VERDICT.search(board)[0] == VERDICT.search(timer)[0]
    assert "Beside timer" in trace
    assert "observation/stored" in (folder / "why.html").read_text()
    assert "ppo beats the baseline timer" in worn
    assert "by worn/info/cost" in worn
    assert_takes_only_allowed_actions(folder / "battery.onnx")


def fields_of(spec):
    """The form's fields by name, with the text to type into each."""
    typed = {
        "env": spec["env"],
        "steps": spec["steps"],
        "env_kwargs": spec["env_kwargs"],
        "info": spec["info"],
    }
    for part in ("params", "evaluation"):
        typed |= {f"{part}.{name}": value for name, value in spec[part].items()}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in typed.items()}


def test_in_the_pages(folder, page):
    with ServerProcess(folder / "rlboard-data", "--workers=2", *SERVE[1:], cwd=folder) as server:
        page.goto(f"{server.url}/submit")
        page.locator("summary", has_text="Parameters").click()
        page.get_by_text("Evaluation, environment").click()
        for name, text in fields_of(yaml.safe_load((folder / "ppo.yaml").read_text())).items():
            field = page.locator(f'[name="{name}"]:visible')
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(text)
            else:
                field.fill(text)
        page.get_by_role("button", name="Submit").click()
        page.wait_for_url(lambda url: "/submit" not in url)
        server.client.wait(server.client.runs())

        page.goto(server.url)
        panel = page.locator(".panel")
        open_menu(panel, "More").get_by_role("button", name="Add random play").click()
        open_menu(panel, "More").get_by_role("link", name="Add a rule").click()
        page.locator("[name=policy]").fill("rules:timre")
        page.locator("[name=name]").fill("timer")
        page.get_by_role("button", name="Score it").click()
        expect(page.locator("#spec")).to_contain_text("has no class or function timre; it has timer")
        page.locator("[name=policy]").fill("rules:timer")
        page.get_by_role("button", name="Score it").click()
        page.wait_for_url(lambda url: "/submit" not in url)

        page.goto(server.url)
        expect(page.locator("main")).to_contain_text(VERDICT)
        assert_saves_most_of_a_euro(" ".join(page.locator("main").inner_text().split()))
        expect(page.locator("tr.baseline")).to_have_count(2)
        with page.expect_download() as download:
            open_menu(panel, "More").get_by_role("link", name="ONNX").click()
        assert_takes_only_allowed_actions(download.value.path())

        page.locator("tr.baseline", has_text="timer").get_by_role("link", name="Compare").click()
        expect(page.get_by_role("heading", name="ppo is better")).to_be_visible()
        page.get_by_role("link", name="See both play one episode").click()
        card = page.locator("#episodes")
        card.get_by_text("Most ahead").click()
        expect(card.get_by_role("img", name="lead, action")).to_be_visible()
        expect(card).to_contain_text("timer")
