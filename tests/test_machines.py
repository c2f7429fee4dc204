"""What differs from one machine to the next: names, quotas, priorities and installs."""

import os
import shlex
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
from packaging.requirements import Requirement

from harness import QUICK, ROOT, new_folder
from rlboard import installing
from rlboard.processes import cores
from rlboard.processes.identity import ProcessId, machine_id
from rlboard.rundir import lease, worker_log
from rlboard.rundir.address import announce_server, find_server
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import Status, current_status, write_status

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_a_plain_install_can_draw_cartpole():
    assert "pygame-ce" in {Requirement(each).name for each in PROJECT["dependencies"]}


def test_hints_install_what_the_extras_do():
    extras = PROJECT["optional-dependencies"]
    assert installing.EXTRAS.keys() == extras.keys() - {"test", "lint"}
    for name, hinted in installing.EXTRAS.items():
        applying = [
            each for each in map(Requirement, extras[name]) if not each.marker or each.marker.evaluate()
        ]
        assert list(hinted) == [str(each).partition(";")[0] for each in applying]


def test_python_3_13_needs_no_labmaze():
    needed = map(Requirement, PROJECT["optional-dependencies"]["dmc"])
    assert "dm_control" not in [
        each.name for each in needed if each.marker.evaluate({"python_version": "3.13"})
    ]


@pytest.mark.slow
def test_a_hint_works_as_typed_in_any_folder_with_no_path(tmp_path):
    offline = {"PATH": "", "PIP_NO_INDEX": "1", "PIP_DRY_RUN": "1", "PIP_CONFIG_FILE": os.devnull}
    command = installing.extra_command("mpe")
    result = subprocess.run(command, shell=True, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert "already satisfied: mpe2>=" in result.stdout, result.stderr
    assert not list(tmp_path.iterdir())


def test_without_pip_the_hint_is_for_uv(monkeypatch):
    monkeypatch.setattr(installing, "find_spec", lambda name: None)
    assert shlex.split(installing.pip_command("a>=1")) == [
        "uv",
        "pip",
        "install",
        "--python",
        sys.executable,
        "a>=1",
    ]


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a.slice/b.service", {"a.slice/b.service/cpu.max": "400000 100000"}, 4),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        ("4:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("1:cpu:/a\n0::/", {"cpu/a/cpu.cfs_quota_us": "500000", "cpu/a/cpu.cfs_period_us": "100000"}, 5),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cpu_quotas(tmp_path, monkeypatch, memberships, files, expected):
    for name, text in {"memberships": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(cores, "_HIERARCHIES", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert cores.usable_cores() == expected


def test_a_run_outlives_a_change_of_the_hosts_name(tmp_path, monkeypatch):
    folder = new_folder(tmp_path, QUICK)
    write_status(folder, Status("running", worker=ProcessId.current()))
    exited = msgspec.structs.replace(ProcessId.current(), started=-1000.0)
    with announce_server(DataFolder(tmp_path), "http://127.0.0.1:1"):
        monkeypatch.setattr(socket, "gethostname", lambda: "another-network.local")
        lease.Lease(folder).check()
        assert find_server(DataFolder(tmp_path))
    assert current_status(folder).state == "running"
    assert exited.is_gone()


@pytest.mark.slow
def test_a_live_run_is_running_to_another_container_of_the_same_name(tmp_path):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if sys.platform != "linux" or subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a pid namespace")
    write_status(tmp_path, Status("running", worker=ProcessId.current(), heartbeat=True))
    code = "import pathlib, rlboard.rundir.status as s; print(s.current_status(pathlib.Path()).state)"
    assert subprocess.check_output([*container, sys.executable, "-c", code], cwd=tmp_path) == b"running\n"


@pytest.mark.skipif(machine_id() is None, reason="a container cannot tell a reboot")
def test_a_process_from_before_a_reboot_is_gone_and_one_on_a_namesake_is_not():
    earlier = msgspec.structs.replace(ProcessId.current(), space="another boot")
    assert earlier.is_gone()
    assert not msgspec.structs.replace(earlier, machine="another").is_gone()


@pytest.mark.parametrize("stopped", [0, 1])
def test_a_server_is_found_after_another_has_stopped(tmp_path, stopped):
    data, urls = DataFolder(tmp_path), ["http://127.0.0.1:1", "http://127.0.0.1:2"]
    servers = [announce_server(data, url) for url in urls]
    for server in servers:
        server.__enter__()
    servers.pop(stopped).__exit__(None, None, None)
    assert find_server(data) == urls[1 - stopped]
    assert urls[1 - stopped] in data.server_address.read_text()
    servers.pop().__exit__(None, None, None)
    assert not list(tmp_path.iterdir())


def test_a_log_keeps_its_start_and_its_end_while_it_is_appended_to(tmp_path):
    with Path(tmp_path, "worker.log").open("ab", buffering=0) as log:
        log.write(b"first\n" + b"x" * worker_log.MOST_BYTES + b"\nlast\n")
        worker_log.trim_log(tmp_path)
        log.write(b"later\n")
    text = (tmp_path / "worker.log").read_bytes()
    assert (text[:6], text[-11:], b"is left out here" in text) == (b"first\n", b"last\nlater\n", True)
    assert len(text) < worker_log.MOST_BYTES / 2
