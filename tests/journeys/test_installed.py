"""The package as pip installs it, run from outside the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

import rlboard
from harness import ROOT, Server

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves_and_trains(tmp_path, source):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    ignored = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "rlboard-data")
    shutil.copytree(ROOT, checkout, symlinks=True, ignore=ignored)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout], check=True)
        [requirement] = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
            subprocess.run(["git", *command], cwd=checkout, check=True, capture_output=True)
        requirement = f"git+file://{checkout}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, requirement], check=True)
    shutil.rmtree(checkout)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "rlboard"}
    where = [sys.executable, "-c", "import rlboard; print(rlboard.__file__)"]
    assert subprocess.check_output(where, env={"PYTHONPATH": str(site)}, text=True).startswith(str(site))

    command = [site / "bin" / "rlboard"]
    with Server(
        tmp_path / "data", "--workers=1", command=command, cwd=tmp_path, PYTHONPATH=str(site)
    ) as server:
        [run] = server.client.wait(server.client.submit(env="CartPole-v1", algorithm="dqn", steps=200))
        assert rlboard.load_policy(server.client.download(run, tmp_path)).algorithm == "dqn"
        for path in ("/", "/runs", f"/runs/{run['id']}", "/submit", "/docs"):
            page = server.api.get(server.url + path).raise_for_status().text
            assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css|svg)\b[^"]*)"', page)
            assert assets
            assert all(server.api.get(server.url + asset).status_code == 200 for asset in assets)
    for kind in ("static", "templates", "app/analytics/sql"):
        files = [{path.name for path in (root / kind).rglob("*")} for root in (ROOT, site / "rlboard")]
        assert files[0] == files[1]
