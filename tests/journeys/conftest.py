"""The browser. It ends with this package, since Playwright keeps an event loop running in the main thread."""

import os
import shutil

import pytest


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    names = ("chromium-headless-shell", "chromium", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs chromium on PATH, or its path in CHROMIUM"
        )
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=[only_loopback, "--process-per-site"])


@pytest.fixture(scope="package")
def browser_context(browser):
    """A tab that stays open keeps the process that has compiled Plotly, which is most of a page's cost."""
    context = browser.new_context(viewport={"width": 1440, "height": 1000})
    keeper = context.new_page()
    keeper.route(
        "**", lambda route: route.fulfill(body="", headers={"Cross-Origin-Opener-Policy": "same-origin"})
    )
    keeper.goto("http://127.0.0.1/")
    return context


@pytest.fixture
def page(browser_context):
    """Fails the test on a script error, a console error or a request to another host."""
    page = browser_context.new_page()
    page.set_default_timeout(60_000)
    faults = []

    def on_console(message):
        # Chromium logs every refusal from the API, and tests provoke those on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def on_response(response):
        if response.status >= 500 or (response.status >= 400 and "/static/" in response.url):
            faults.append(response.url)

    local = ("http://127.0.0.1:", "data:", "blob:")
    page.on("pageerror", faults.append)
    page.on("console", on_console)
    page.on("response", on_response)
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    if page.url.startswith("http"):
        page.evaluate("localStorage.clear()")
    page.close()
    browser_context.clear_cookies()
    assert not faults
