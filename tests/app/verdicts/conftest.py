import html
import re
import shutil

import pytest

from harness import Server, wait_until
from made_runs import make_run


class Lab:
    """A server with no workers, and runs with chosen results in its data folder."""

    def __init__(self, server):
        self.server, self.client, self.runs = server, server.client, server.data / "runs"

    def add(self, *results, first_seed=0, **fields):
        """One configuration, with a seed for each result. Returns their folders."""
        seeds = enumerate(results, first_seed)
        return self.refresh([make_run(self.runs, result, seed=seed, **fields) for seed, result in seeds])

    def refresh(self, folders):
        for folder in folders:
            self.server.api.get(f"/runs/{folder.name}")
        return folders

    def group(self, folders):
        return self.client.run(folders[0].name)["group"]

    def rows(self, *fields, **options):
        rows = self.client.leaderboard(**options)["rows"]
        return [tuple(row[field] for field in fields) for row in rows]

    def headline(self, **options):
        return self.client.leaderboard(**options)["boards"][0]["headline"]

    def compare(self, a, b, **options):
        return self.client.compare(self.group(a), self.group(b), **options)

    def best(self, **options):
        """The run whose weights `/best` gives."""
        response = self.server.api.get("/best", params={"env": "CartPole-v1"} | options)
        assert response.status_code == 200, response.text
        return response.headers["X-Run-Id"]

    def source(self, path="/", **options):
        response = self.server.api.get(self.server.url + path, params=options or None)
        assert response.status_code == 200, response.text
        return response.text

    def page(self, path="/", **options):
        """Its text, with single spaces."""
        return " ".join(html.unescape(re.sub("<[^>]*>", "", self.source(path, **options))).split())

    def link(self, key, path="/"):
        """Where the page's button with that key leads."""
        return html.unescape(re.search(rf'data-key="{key}" href="([^"]*)"', self.source(path))[1])


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lab"), "--workers=0") as server:
        yield server


@pytest.fixture
def lab(_server, tmp_path_factory):
    lab = Lab(_server)
    yield lab
    folders = list(lab.runs.iterdir())
    # Moved in one step, so that the server never sees part of a run.
    removed = tmp_path_factory.mktemp("removed")
    for folder in folders:
        folder.rename(removed / folder.name)
    shutil.rmtree(lab.server.data / "sweeps", ignore_errors=True)
    lab.refresh(folders)
    wait_until(lambda: not lab.client.runs())
