"""Reading a page's charts, and making runs to show in them."""

import re

from axe_playwright_python.sync_playwright import Axe

from harness import wait_until, write_run

POINTS = (
    "[...document.querySelectorAll('.chart .scatterlayer .trace')].map(t => t.__data__[0].trace.x.length)"
)


def wait_for_script(page, expression):
    """Playwright's `wait_for_function` uses `eval` in the page, which the content security policy forbids."""
    return wait_until(lambda: page.evaluate(expression))


def wait_for_points(page, condition):
    """`condition` is JavaScript about `drawn`, the number of points in each drawn trace."""
    wait_for_script(page, f"() => {{ const drawn = {POINTS}; return {condition}; }}")


def wait_for_charts(page):
    wait_for_script(page, "[...document.querySelectorAll('.chart')].every(chart => chart.data)")


def wait_for_chart(chart, condition):
    """`condition` is JavaScript about `chart`, and `lines`: the traces that have a name."""
    lines = "const lines = chart.data?.filter(trace => trace.name)"
    return wait_until(lambda: chart.evaluate(f"chart => {{ {lines}; return lines && ({condition}); }}"))


def open_menu(scope, title):
    """Open the first menu with this title in a part of the page, and return its popup."""
    menu = scope.locator(f"details.menu:has(> summary:has-text('{title}'))").first
    if menu.get_attribute("open") is None:
        menu.locator("summary").click()
    return menu.locator(".popup")


def option(page, title):
    """Open the Options menu, and return the field with this title."""
    options = open_menu(page, "Options")
    return options.locator("label", has_text=re.compile(rf"^{title}\b")).locator("select, input")


def choose(page, title, value):
    """Set one of the Options, and close their menu."""
    option(page, title).select_option(value)
    page.keyboard.press("Escape")


def drag_across(page, chart, start, end):
    box = chart.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * start, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * end, box["y"] + 50, steps=5)
    page.mouse.up()


def write_groups(folder, env, **final_scores):
    for algorithm, scores in final_scores.items():
        for seed, score in enumerate(scores):
            write_run(
                folder / f"{env}-{algorithm}-{seed}", [0, score], env=env, algorithm=algorithm, seed=seed
            )


def grave_violations(page, context=None, **options):
    # `Axe.run` would load the script each time, and bring back every rule that passed.
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    run = "([context, options]) => axe.run(context ?? document, options).then(results => results.violations)"
    found = page.evaluate(run, [context, {"resultTypes": ["violations"], **options}])
    return [
        (each["id"], node["html"][:200], node["failureSummary"])
        for each in found
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"]
    ]
