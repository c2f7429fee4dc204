"""On loopback, the server's own user and root need no token, and other users do."""

import os
import re
import shutil
import socket
import stat
import subprocess

import psutil
import pytest

import rlboard
from harness import ROOT, Server, cli, http_client, wait_until, write_run
from rlboard.app.web.auth import local_user

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as a second user")


def curl(*arguments, user=None):
    """The status of the answer."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    command = ["curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *arguments]
    return int(subprocess.run(command, user=user, cwd="/", capture_output=True, text=True).stdout)


def test_the_readmes_command_and_the_client_need_no_token(viewer):
    body = re.search(r"^curl .*\n +-d '(.*)'", (ROOT / "README.md").read_text(), re.MULTILINE)[1]
    assert curl(f"{viewer.url}/api/v1/runs", "-H", "Content-Type: application/json", "-d", body) == 201
    with rlboard.Client(viewer.url) as client:
        assert len(client.runs(env="CartPole-v1")) == 3
    assert "Log out" not in viewer.api.get(f"{viewer.url}/").text
    assert (viewer.data / "token").read_text().strip() not in viewer.output


@pytest.mark.slow
@needs_root
def test_another_user_needs_the_token(viewer):
    folder = write_run(viewer.data / "runs" / "mine", [1], env="Mine")
    wait_until(lambda: viewer.client.runs(env="Mine"))
    run = f"{viewer.url}/api/v1/runs/mine"
    assert curl(run, user=NOBODY) == curl(run, "-X", "DELETE", user=NOBODY) == 401
    assert curl(f"{viewer.url}/healthz", user=NOBODY) == 200
    assert folder.exists()
    bearer = f"Authorization: Bearer {(viewer.data / 'token').read_text().strip()}"
    assert curl(run, "-X", "DELETE", "-H", bearer, user=NOBODY) == 204


def test_the_owners_proxy_lends_nobody_its_rights_unless_its_name_is_allowed(viewer, tmp_path):
    forwarded = {"X-Forwarded-For": "192.0.2.1"}
    for headers in (forwarded, {"Forwarded": "for=192.0.2.1"}, {"X-Real-IP": "127.0.0.1"}):
        assert viewer.api.get("/runs", headers=headers).status_code == 401
    with Server(tmp_path, "--workers=0", "--allow-host=lab") as server:
        assert server.api.get("/runs", headers=forwarded | {"Host": "lab"}).status_code == 200
        if os.geteuid() == 0:
            assert curl(f"{server.url}/api/v1/runs", "-H", "Host: lab", user=NOBODY) == 401


@pytest.mark.parametrize("way", [local_user._uid_from_kernel, local_user._uid_from_processes])
def test_a_closed_socket_is_nobodys(way):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            accepted, address = listener.accept()
            assert way(client.getsockname(), client.getpeername()) == os.geteuid()
        with accepted:
            assert way(address, accepted.getsockname()) is None


def test_where_the_user_cannot_be_known_everybody_needs_the_token(tmp_path, monkeypatch):
    monkeypatch.setattr(local_user, "_NETLINK_SOCK_DIAG", -1)
    monkeypatch.setattr(psutil, "process_iter", list)
    with Server(tmp_path, "--workers=0") as server, http_client() as anonymous:
        assert "does not say which user" in server.output
        assert anonymous.get(f"{server.url}/api/v1/runs").status_code == 401
        assert server.client.runs() == []


def test_a_new_data_folder_is_private_and_an_old_one_stays_as_it_is(tmp_path):
    (tmp_path / "spec.json").write_text('{"env": "CartPole-v1", "algorithm": "ppo"}')
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o775)
    for name in ("logged", "shared"):
        rlboard.start_run(data=tmp_path / name).finish()
    assert cli("submit", tmp_path / "spec.json", f"--data={tmp_path / 'queued'}").returncode == 0
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("logged", "queued", "shared")]
    assert modes == [0o700, 0o700, 0o775]
