"""Whatever users write stays text: in pages, charts, file names, headers and CSV."""

import csv
import io
import re
from urllib.parse import unquote, urlencode

import pytest
from playwright.sync_api import expect

from browsing import wait_for_charts
from foreign import jsonl, write_files
from harness import QUICK, append_rows, wait_until, write_run

TEXTS = {
    "markup": "</title></script><b id=x>&lt;<a href=/>{{7*7}}%{y}$x$",
    "quotes": "=1+1,\"'><b id=x>`\\\r\nX-Injected: 1\n\ndata: x;#?&a=",
    "scripts": "学習 обучение שלום تعلم सीख 👩\u200d🔬\u2028\u202egpj.exe",
}
SAFE_DISPOSITION = re.compile(r'attachment; filename="[a-z0-9.-]+"')


@pytest.fixture(scope="module", params=TEXTS)
def text(request):
    return TEXTS[request.param]


@pytest.fixture(scope="module")
def runs(viewer, text):
    """Two configurations of two seeds, with the text wherever another tool's run can have one."""
    for algorithm in "ab":
        for seed in (0, 1):
            folder = write_run(
                viewer.watched / f"{text.replace('/', '')}{algorithm}{seed}",
                [seed, 2 + seed + 10 * (algorithm == "a")],
                env=text,
                algorithm=text + algorithm,
                seed=seed,
                params={text: text + algorithm},
            )
            append_rows(folder, [{"step": 200, text: 1}])
            write_files(folder, {"worker.log": text, f"{text.replace('/', '')}.pt": "weights"})
    found = wait_until(
        lambda: len(now := [run for run in viewer.client.runs(env=text) if text in run["keys"]]) == 4 and now
    )
    edit = {"name": text, "tags": [text], "notes": text}
    return [viewer.api.patch(f"/runs/{run['id']}", json=edit).raise_for_status().json() for run in found]


def expect_as_text(page, text):
    expect(page.locator("main")).to_contain_text(text)
    assert page.locator("b#x, main script").count() == 0


def test_in_pages(viewer, page, text, runs):
    for path in (
        f"/runs?{urlencode({'q': text})}",
        f"/compare?{urlencode({'env': text})}",
        f"/aggregate?{urlencode({'env': text, 'normalize': 'none'})}",
        f"/sql?{urlencode({'query': 'SELECT name, notes, tags FROM runs'})}",
        f"/runs/{runs[0]['id']}",
    ):
        assert page.goto(viewer.url + path).ok
        expect_as_text(page, text)
    assert page.title().split() == f"{text} · rlboard".split()
    for part in ("h1", ".prose", ".log", "figure:last-child code"):
        expect(page.locator(part)).to_contain_text(text)

    # The same when it comes down the live stream, and when it is part of a link.
    viewer.api.patch(f"/runs/{runs[0]['id']}", json={"notes": f"{text} again"})
    expect(page.locator(".prose")).to_have_text(f"{text} again")
    expect(page.locator(".scatterlayer .trace")).to_have_count(2)
    expect_as_text(page, text)
    page.get_by_role("link", name="all seeds").click()
    page.locator("td .tag").first.click()
    expect(page.locator(".runs tbody tr")).to_have_count(2 * 2)


def test_in_a_leaderboard_and_a_charts_hover(viewer, page, text, runs):
    page.goto(f"{viewer.url}/?{urlencode({'env': text, 'lines': 'means'})}")
    expect_as_text(page, text)
    expect(page.locator(".leaderboard .wrap")).to_contain_text([text, text])
    wait_for_charts(page)
    page.locator(".chart").evaluate(
        "chart => Plotly.Fx.hover(chart, [{curveNumber: chart.data.length - 1, pointNumber: 1}])"
    )
    expect(page.locator(".hovertext")).to_contain_text(text)
    assert page.locator(".chart svg.main-svg a").count() == 0


def test_in_csv(viewer, text, runs):
    def cells(path, **query):
        response = viewer.api.get(path, params=query | {"format": "csv"}).raise_for_status()
        assert SAFE_DISPOSITION.fullmatch(response.headers["content-disposition"])
        rows = list(csv.reader(io.StringIO(response.text, newline="")))
        assert len({len(row) for row in rows}) == 1
        return {cell for row in rows for cell in row}

    for table in (
        cells("/runs", tag=text),
        cells(f"/runs/{runs[0]['id']}/metrics"),
        cells("/curves", env=text, key=text),
        cells("/leaderboard", env=text),
        cells("/compare", a=min(run["group"] for run in runs), b=max(run["group"] for run in runs)),
        cells("/sql", query="SELECT name FROM runs"),
    ):
        # A spreadsheet takes what follows an apostrophe as text.
        assert "'" * text.startswith("=") + text in table
        assert not any(cell.startswith("=") for cell in table)


def test_in_the_name_of_another_tools_file(viewer, page, text, runs):
    page.goto(f"{viewer.url}/runs/{runs[0]['id']}")
    with page.expect_download() as download:
        page.get_by_role("link", name=".pt").click()
    assert download.value.path().read_text() == "weights"
    assert re.fullmatch(r"[^/\\\r\n\u202e]+\.pt", download.value.suggested_filename)
    headers = viewer.api.get(download.value.url).headers
    name = re.fullmatch(r"attachment; filename\*=utf-8''([\w%.~-]+)", headers["content-disposition"], re.A)
    assert unquote(name[1]) == f"{text.replace('/', '')}.pt"
    assert "x-injected" not in headers


def test_in_what_was_skipped(viewer, page, text):
    write_files(viewer.watched / "skipped", {f"{text.replace('/', '')}.jsonl": jsonl({text: 1})})
    page.goto(f"{viewer.url}/folders")
    expect_as_text(page, text.replace("/", ""))


@pytest.mark.slow
def test_a_submitted_name_never_reaches_a_path_or_a_header(service):
    name = "../../" + "".join(TEXTS.values())
    [run] = service.client.wait(service.client.submit(QUICK, name=name, tags=list(TEXTS.values())))
    assert (run["state"], run["name"], run["tags"]) == ("finished", name, list(TEXTS.values()))
    assert re.fullmatch(r"ppo-toy-v0-s0-[0-9a-f]{8}", run["id"])
    assert run["path"] == str(service.data / "runs" / run["id"])
    for path in ("checkpoints/best", "checkpoints?format=csv", "metrics?format=csv"):
        headers = service.api.get(f"/runs/{run['id']}/{path}").headers
        assert SAFE_DISPOSITION.fullmatch(headers["content-disposition"])
    assert "X-Injected" not in service.output
