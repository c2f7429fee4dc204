"""The package as pip installs it, run from outside the checkout."""

import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

import rlboard
from harness import ENVIRONMENT, ROOT, ServerProcess
from rlboard.trainer.kernels import cache, optimizers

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


def needed_by(distribution, extra, found):
    """Adds to `found` the installed distributions that pip would install with this one."""
    for requirement in map(Requirement, distribution.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            needed = metadata.distribution(requirement.name)
            for its_extra in ("", *requirement.extras):
                if (needed.name, its_extra) not in found:
                    found[needed.name, its_extra] = needed
                    needed_by(needed, its_extra, found)
    return found


def python_with_only_the_dependencies(site, folder):
    """A new environment with links to what the package in `site` declares, so any other import fails."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    [package] = metadata.distributions(path=[str(site)])
    for needed in needed_by(package, "", {}).values():
        files = needed.read_text("RECORD").splitlines()
        for top in {re.split("[/,]", line)[0] for line in files} - {"..", "__pycache__"}:
            if not (packages / top).is_symlink():
                (packages / top).symlink_to(needed.locate_file(top))
    return folder / "bin" / "python"


def all_kernels_but_one(folder):
    """A value for NUMBA_CACHE_DIR. One kernel is enough to show that the installed copy can compile."""
    (folder / "rlboard").mkdir(parents=True)
    for stored in cache.cache_folder().glob("*.nbc"):
        if stored.stem != optimizers.adam_step.cache_name:
            (folder / "rlboard" / stored.name).symlink_to(stored)
    return str(folder)


def check_report(page):
    assert page.lower().startswith("<!doctype html>")
    assert "<svg" in page
    assert "CartPole-v1" in page


def test_a_wheel_and_a_git_url_install_the_same_copy_which_goes_from_a_submission_to_a_report(tmp_path):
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
    python = python_with_only_the_dependencies(site, tmp_path / "bare")
    assert subprocess.run([python, "-c", "import pytest"], env={}, capture_output=True).returncode == 1
    where = [python, "-c", "import rlboard; print(rlboard.__file__)"]
    assert subprocess.check_output(where, env={"PYTHONPATH": str(site)}, text=True).startswith(str(site))

    command = [python, site / "bin" / "rlboard"]
    places = {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": all_kernels_but_one(tmp_path / "kernels")}
    with ServerProcess(tmp_path / "data", "--workers=1", command=command, cwd=tmp_path, **places) as server:
        [run] = server.client.wait(server.client.submit(env="CartPole-v1", algorithm="dqn", steps=200))
        assert (run["backend"], run["compile_seconds"] > 0) == ("numba", True)
        assert rlboard.load_policy(server.client.download(run, tmp_path)).algorithm == "dqn"
        for path in ("/", "/runs", f"/runs/{run['id']}", "/submit", "/docs"):
            page = server.api.get(server.url + path).raise_for_status().text
            assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css|svg)\b[^"]*)"', page)
            assert assets
            assert all(server.api.get(server.url + asset).status_code == 200 for asset in assets)
        check_report(server.client.report(tmp_path / "served.html").read_text())

    def from_git(*arguments):
        variables = ENVIRONMENT | {"PYTHONPATH": str(tmp_path / "from-git")}
        return subprocess.check_output([python, *arguments], cwd=tmp_path, env=variables, text=True)

    # With no server, and on torch, since each copy would compile its own kernels.
    script = tmp_path / "from-git" / "bin" / "rlboard"
    from_git(script, "train", "--env=CartPole-v1", "--algorithm=dqn", "--steps=200", "--set=backend=torch")
    from_git(script, "report", "-o", "written.html")
    check_report((tmp_path / "written.html").read_text())
    assert from_git("-c", "import rlboard; print(*rlboard.read_runs().state)") == "finished\n"

    for kind in ("static", "templates", "app/analytics/sql"):
        files = [{path.name for path in (root / kind).rglob("*")} for root in (ROOT, site / "rlboard")]
        assert files[0] == files[1]
