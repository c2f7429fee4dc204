"""A report, opened from a file in a browser that has no network."""

import pytest

from browsing import grave_violations
from harness import cli
from made_runs import make_run

NAMES = ["a_b & 50% <i>", "</style><script>alert(1)</script>"]


@pytest.mark.slow
def test_it_asks_for_nothing_fits_a_phone_and_prints_what_is_folded(browser, tmp_path):
    for env in ("Acrobot-v1", "CartPole-v1"):
        for number, name in enumerate(NAMES):
            for seed in range(2):
                own = {"env": env, "name": name, "seed": seed, "params": {"n_steps": 8 + number}}
                make_run(
                    tmp_path / "data" / "runs", {500: seed, 1000: 9 * number + seed}, validation=1, **own
                )
    path = tmp_path / "report.html"
    assert cli("report", "-o", path, "--data", tmp_path / "data").returncode == 0

    with browser.new_context(offline=True) as context:
        page, requests, messages = context.new_page(), [], []
        context.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())
        assert (requests, messages) == ([path.as_uri()], [])
        assert page.locator("figure svg").count() == 3
        assert page.locator("#task-1 .ranking td:first-child").all_inner_texts() == NAMES[::-1]
        page.set_viewport_size({"width": 390, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not grave_violations(page)

        is_shown = "[...document.querySelectorAll('.spec pre')].map(spec => spec.checkVisibility())"
        assert page.evaluate(is_shown) == [True, False] * 2
        page.emulate_media(media="print")
        assert page.evaluate(is_shown) == [True] * 4
