"""Logging out, `HEAD`, and conditional requests."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Server, http_client, wait_until, write_run

TOKEN = "full-0123456789abcdef"


def test_a_logout_ends_that_cookie_and_its_streams_for_good(tmp_path):
    def status(server, cookies):
        with http_client(cookies=cookies) as client:
            return client.post(f"{server.url}/api/v1/sql", json={}).status_code

    with Server(tmp_path, "--workers=0", RLBOARD_TOKEN=TOKEN) as server:
        with http_client(base_url=server.url) as leaving, http_client(base_url=server.url) as staying:
            for browser in (leaving, staying):
                browser.post("/login", data={"token": TOKEN})
            old, other = dict(leaving.cookies), dict(staying.cookies)
            with (
                leaving.stream("GET", "/live?url=/runs") as page,
                leaving.stream("GET", "/api/v1/events") as events,
            ):
                assert page.status_code == events.status_code == 200
                leaving.post("/logout")
                write_run(tmp_path / "runs" / "afterwards", [1])
                assert b"afterwards" not in page.read() + events.read()
        assert (status(server, old), status(server, other)) == (401, 422)
    with Server(tmp_path, "--workers=0", RLBOARD_TOKEN=TOKEN) as server:
        assert (status(server, old), status(server, other)) == (401, 422)


@pytest.fixture(scope="module")
def run(viewer):
    folder = write_run(viewer.data / "runs" / "a", [1, 2], env="Some", algorithm="x", seed=0)
    (folder / "model.pt").write_bytes(b"weights" * 100_000)
    wait_until(viewer.client.runs)
    return "/runs/a"


@pytest.mark.slow
def test_head_is_get_without_the_body(viewer, run):
    described = viewer.get(f"{viewer.url}/openapi.json")["paths"]
    paths = [re.sub("{.*?}", "a", path) for path, methods in described.items() if "get" in methods]
    paths += ["/", run, "/live?url=/", "/static/style.css", "/nothing", f"/api/v1{run}/checkpoints/latest"]
    for path in paths:
        head = viewer.api.head(viewer.url + path)
        with viewer.api.stream("GET", viewer.url + path) as get:
            assert (head.status_code, head.content) == (get.status_code, b""), path
            assert head.headers["content-type"] == get.headers["content-type"], path
    head, get = viewer.api.head(run), viewer.api.get(run)
    assert (head.headers["etag"], int(head.headers["content-length"])) == (
        get.headers["etag"],
        len(get.content),
    )
    wait_until(lambda: "rlboard_open_streams 0.0" in viewer.api.get(f"{viewer.url}/metrics").text)


@pytest.mark.parametrize("path", ["", "/checkpoints/latest"])
def test_a_conditional_read(viewer, run, path):
    tag = viewer.api.get(run + path).headers["etag"]
    for name, value, status in [
        *(("If-Match", each, 200) for each in (tag, "*", f'"other", {tag}')),
        *(("If-Match", each, 412) for each in ('"other"', f"W/{tag}")),
        *(("If-None-Match", each, 304) for each in (tag, "*", f"W/{tag}")),
        ("If-None-Match", '"other"', 200),
    ]:
        assert viewer.api.get(run + path, headers={name: value}).status_code == status, (name, value)


def test_of_changes_that_rest_on_one_etag_only_the_first_is_made(viewer, run):
    condition = {"If-Match": viewer.api.get(run).headers["etag"]}
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda name: viewer.api.patch(run, json={"name": name}, headers=condition), "wxyz")
    assert sorted(each.status_code for each in answers) == [200, 412, 412, 412]
    assert viewer.api.delete(run, headers=condition).status_code == 412
    assert viewer.api.delete("/runs/none", headers=condition).status_code == 404
    assert (
        viewer.api.delete(run, headers={"If-Match": viewer.api.get(run).headers["etag"]}).status_code == 204
    )


def test_the_schema_describes_the_fields_of_records(viewer):
    records = viewer.get(f"{viewer.url}/openapi.json")["components"]["schemas"]
    assert records["Run"]["properties"]["error"]["description"] == "Why it failed."
    inherited, nested = ("Study", "hindrance"), ("StudyVariant", "dropped_at")
    for record, field in (inherited, nested, ("BoardSummary", "headline"), ("Sweep", "importances")):
        assert records[record]["properties"][field]["description"]
