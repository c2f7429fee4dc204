"""The nginx configuration in docs/deploying.md, in a real nginx, in front of `rlboard serve --root-path`."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from dataclasses import fields

import httpx
import pytest
from playwright.sync_api import expect

import rlboard
from browsing import open_menu
from harness import ROOT, Server, append_rows, wait_until, write_run
from rlboard.spec.limits import Limits

pytestmark = pytest.mark.slow

MANUAL = "".join((ROOT / "docs" / page).read_text() for page in ("deploying.md", "operating.md"))
TOKEN = "full-0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def configuration(folder, upstream, secure_port, plain_port):
    """The manual's, with our addresses and certificate. The plain port is for the browser."""
    [site] = re.findall(r"```nginx\n(.*?)```", MANUAL, re.S)
    for printed, ours in {
        "listen 443 ssl;": f"listen 127.0.0.1:{secure_port} ssl; listen 127.0.0.1:{plain_port};",
        "/etc/ssl/lab.pem": f"{folder}/lab.pem",
        "/etc/ssl/private/lab.key": f"{folder}/lab.key",
        "http://127.0.0.1:8000": upstream,
    }.items():
        assert printed in site
        site = site.replace(printed, ours)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    return f"""
        daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
        events {{}}
        http {{ access_log off; {scratch} {site} }}
    """


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server, which nginx serves at `site.secure` and `site.plain`."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not nginx or not shutil.which("openssl"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs nginx and openssl")
    folder = tmp_path_factory.mktemp("nginx")
    certificate = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=lab "
        "-addext subjectAltName=IP:127.0.0.1 -keyout lab.key -out lab.pem"
    )
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
    with Server(folder / "data", "--workers=0", "--root-path=/rl", RLBOARD_TOKEN=TOKEN) as server:
        ports = free_ports(2)
        (folder / "nginx.conf").write_text(configuration(folder, server.url, *ports))
        server.secure, server.plain = f"https://127.0.0.1:{ports[0]}/rl", f"http://127.0.0.1:{ports[1]}/rl"
        server.trust = ssl.create_default_context(cafile=folder / "lab.pem")
        with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf"]) as proxy:
            try:
                wait_until(lambda: proxy.poll() is not None or all(map(accepts, ports)))
                assert proxy.poll() is None
                yield server
            finally:
                proxy.terminate()


@pytest.fixture
def visitor(site):
    with httpx.Client(base_url=site.secure, verify=site.trust, trust_env=False, timeout=60) as client:
        yield client


def log_in(page, url):
    page.goto(url)
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


def test_every_link_of_every_page_stays_under_the_root_and_leads_somewhere(site, visitor):
    for seed, algorithm in enumerate("aabb"):
        write_run(site.data / "runs" / f"r{seed}", [1, seed], env="Linked", algorithm=algorithm, seed=seed)
    wait_until(lambda: len(site.client.runs(env="Linked")) == 4)
    links = set()
    for path in ("/", "/runs", "/runs/r0", "/compare", "/aggregate", "/sql", "/folders", "/submit", "/docs"):
        links |= set(re.findall(r'(?:href|src)="(?![?#])(.*?)"', visitor.get(path, headers=BEARER).text))
    assert {"/rl/static/style.css", "/rl/docs-assets/swagger-ui.css", "/rl/runs/r3"} <= links
    for link in links:
        assert link.startswith("/rl/")
        response = visitor.get(link.removeprefix("/rl").replace("&amp;", "&"), headers=BEARER)
        assert response.status_code == 200, link
    assert visitor.get("/openapi.json", headers=BEARER).json()["servers"] == [{"url": "/rl"}]


def test_redirects_and_the_cookie_keep_the_scheme_and_the_root(site, visitor):
    assert visitor.get("/healthz").status_code == visitor.get("/static/style.css").status_code == 200
    assert visitor.get("/api/v1/runs").json()["detail"].startswith("Authorization: a token is required")
    origin = {"Origin": site.secure.removesuffix("/rl")}
    login = visitor.post("/login", data={"token": TOKEN, "then": "/runs?q=a"}, headers=origin)
    assert login.headers["location"] == "/rl/runs?q=a"
    assert {"Secure", "Path=/rl"} <= set(login.headers["set-cookie"].split("; "))
    for path in ("/runs", "/api/v1/runs"):
        assert visitor.get(f"{path}/?q=a").headers["location"] == f"{site.secure}{path}?q=a"
    assert visitor.send(httpx.Request("GET", site.secure)).headers["location"] == f"{site.secure}/"
    assert visitor.post("/api/v1/runs", json={}, headers=origin).status_code == 422
    assert visitor.post("/api/v1/runs", json={}, headers={"Origin": "https://evil.test"}).status_code == 403
    assert visitor.post("/logout", headers=origin).headers["location"] == "/rl/"
    assert visitor.get("/api/v1/runs").status_code == 401


def test_events_are_not_held_back(site, visitor):
    with visitor.stream("GET", "/api/v1/events", headers=BEARER) as response:
        lines = response.iter_lines()
        assert next(lines) == "event: resync"
        with rlboard.Client(site.plain, token=TOKEN) as client:
            [run] = client.submit({"env": "CartPole-v1", "algorithm": "ppo"})
        assert '"state":"queued"' in next(line for line in lines if run["id"] in line)


def test_a_browser_logs_in_follows_a_run_and_deletes_it(site, page):
    folder = write_run(site.data / "runs" / "followed", [1, 2], env="Followed")
    outside = []
    page.on(
        "request", lambda request: request.url.startswith((site.plain, "data:")) or outside.append(request)
    )
    log_in(page, f"{site.plain}/runs/followed")
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(1)
    append_rows(folder, [{"step": 300, "eval_return": 77}])
    expect(page.locator(".facts")).to_contain_text("77.0")
    wait_until(lambda: page.locator(".chart").evaluate("chart => chart.data.at(-1).y.at(-1)") == 77)

    page.on("dialog", lambda dialog: dialog.accept())
    open_menu(page, "Manage").get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{site.plain}/runs")
    open_menu(page.get_by_role("navigation"), "More").get_by_role("link", name="API").click()
    page.get_by_text("/healthz").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    assert outside == []


def test_a_page_is_live_though_its_streams_url_is_longer_than_nginx_takes_by_default(site, page):
    folder = write_run(site.data / "runs" / "wide")
    append_rows(folder, [{"step": 1} | {f"{'学習' * 40}/{number}": 1 for number in range(8)}])
    with page.expect_response(re.compile(r"/live\?")) as stream:
        log_in(page, f"{site.plain}/runs/wide")
    assert (stream.value.status, len(stream.value.url) > 8192) == (200, True)


def test_the_manual_has_the_real_metrics_and_limits(site, visitor):
    served = re.findall(r"^# TYPE (rlboard_\w+)", visitor.get("/metrics", headers=BEARER).text, re.M)
    assert set(re.findall(r"`(rlboard_\w+)`", MANUAL)) == {
        name for name in served if not name.endswith("_created")
    }
    for limit in fields(Limits):
        assert f"| {limit.default:,} | `RLBOARD_MAX_{limit.name.upper()}` |" in MANUAL
