"""Reading a page's charts, and making runs to show in them."""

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
