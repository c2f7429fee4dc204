"""The package as pip installs it, run from outside the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

import rlboard
from harness import ROOT, ServerProcess

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def install(requirement, site):
    """Returns the files of the package and its command."""
    options = [*OFFLINE, "--no-compile", "--target", site]
    subprocess.run([*PIP, "install", *options, requirement], check=True)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "rlboard"}
    paths = (path for top in ("bin", "rlboard") for path in (site / top).rglob("*") if not path.is_dir())
    return {path.relative_to(site): (path.lstat().st_mode, path.read_bytes()) for path in paths}


def test_a_wheel_and_a_git_url_install_the_same_copy_which_serves_and_trains(tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    ignored = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "rlboard-data")
    shutil.copytree(ROOT, checkout, symlinks=True, ignore=ignored)
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout], check=True)
    [wheel] = tmp_path.glob("*.whl")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
        subprocess.run(["git", *command], cwd=checkout, check=True, capture_output=True)
    assert install(wheel, site) == install(f"git+file://{checkout}", tmp_path / "from-git")
    shutil.rmtree(checkout)
    where = [sys.executable, "-c", "import rlboard; print(rlboard.__file__)"]
    assert subprocess.check_output(where, env={"PYTHONPATH": str(site)}, text=True).startswith(str(site))

    command = [site / "bin" / "rlboard"]
    with ServerProcess(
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
