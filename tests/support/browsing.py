"""Reading a page's charts, and making runs to show in them."""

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


def grave_violations(page, **options):
    # `Axe.run` would load the script each time, and bring back every rule that passed.
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    run = "options => axe.run(options).then(results => results.violations)"
    found = page.evaluate(run, {"resultTypes": ["violations"], **options})
    return [
        (each["id"], node["html"][:200], node["failureSummary"])
        for each in found
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"]
    ]
