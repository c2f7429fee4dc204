"""Who gets in, and how much they may ask for."""

import asyncio
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import PlainTextResponse

import rlboard
from harness import Server, ServerProcess, cli, cli_json, http_client, wait_until
from rlboard.app.server import ServerConfig, _auth_config
from rlboard.app.web.auth.middleware import AuthMiddleware
from rlboard.app.web.auth.permissions import AuthConfig
from rlboard.env_factory.inspection import inspect_here
from rlboard.rundir.layout import DataFolder
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec

FULL, READ = "full-0123456789abcdef", "read-0123456789abcdef"
SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}
HTML = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    limits = {"RLBOARD_MAX_QUEUE": "20", "RLBOARD_MAX_STREAMS": "3"}
    data = tmp_path_factory.mktemp("guarded")
    with ServerProcess(data, "--workers=0", RLBOARD_TOKEN=FULL, RLBOARD_READ_TOKEN=READ, **limits) as server:
        yield server


@pytest.fixture
def stranger(guarded):
    with httpx.Client(base_url=guarded.url, trust_env=False) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *(
            ({"Host": host}, 200)
            for host in ("localhost:9", "LOCALHOST.", "[::1]:8000", "127.1.2.3", "a.localhost")
        ),
        *(
            ({"Host": host}, 403)
            for host in ("evil.test", "127.0.0.1.evil.test", "localhost@evil.test", "[", "")
        ),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Host": "evil.test", "Origin": "http://evil.test", "Sec-Fetch-Site": "same-origin"}, 403),
        *(({"Origin": origin}, 403) for origin in ("http://evil.test", "null", "")),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_on_loopback_host_and_origin_are_checked(viewer, headers, status):
    for path in ("/api/v1/runs", "/", "/metrics"):
        response = viewer.api.get(viewer.url + path, headers=headers | HTML)
        assert response.status_code == status
        assert "script-src 'self';" in response.headers["content-security-policy"]
        assert "access-control-allow-origin" not in response.headers
    if status == 403:
        assert viewer.api.post("/runs", json=SPEC | {"tags": ["let in"]}, headers=headers).status_code == 403
        assert viewer.client.runs(tag="let in") == []


def test_any_other_address_needs_a_token_which_is_made_once_and_kept_private(tmp_path, monkeypatch):
    def tokens(address, **environment):
        for name in ("RLBOARD_TOKEN", "RLBOARD_READ_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        listener = SimpleNamespace(getsockname=lambda: (address, 8000))
        access = _auth_config(
            ServerConfig(SimpleNamespace(data=DataFolder(tmp_path)), address, 8000), listener
        )
        return access.tokens if access.always_needs_token else {}

    assert tokens("127.0.0.1") == {}
    made = tokens("0.0.0.0")
    assert re.fullmatch("[0-9a-f]{48}", made["full"])
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
    assert tokens("::") == tokens("192.0.2.1") == tokens("127.0.0.1", RLBOARD_TOKEN="") == made
    assert tokens("127.0.0.1", RLBOARD_READ_TOKEN=READ) == made | {"read": READ}
    assert tokens("0.0.0.0", RLBOARD_TOKEN=FULL) == {"full": FULL}
    with pytest.raises(rlboard.InvalidInput, match="the same"):
        tokens("127.0.0.1", RLBOARD_TOKEN=FULL, RLBOARD_READ_TOKEN=FULL)


@pytest.mark.slow
def test_a_generated_token_is_printed_and_the_command_line_finds_it(tmp_path):
    (tmp_path / "spec.json").write_text('{"env": "CartPole-v1", "algorithm": "dqn"}')
    with Server(tmp_path, "--workers=0", RLBOARD_TOKEN="") as server:
        assert server.token == (tmp_path / "token").read_text().strip()
        assert cli_json("submit", tmp_path / "spec.json", f"--data={tmp_path}")[0]["state"] == "queued"
        elsewhere = ("submit", tmp_path / "spec.json", f"--data={tmp_path}", f"--url={server.url}")
        assert "a token is required" in cli(*elsewhere).stderr
        assert cli(*elsewhere, RLBOARD_TOKEN=server.token).returncode == 0
        with pytest.raises(rlboard.InvalidInput):
            server.client.sql(f"SELECT * FROM read_text('{tmp_path}/token')")


@pytest.mark.slow
def test_every_route_needs_a_token_and_only_reading_ones_take_the_read_only_one(guarded, stranger):
    [run] = guarded.client.submit(SPEC)
    paths = guarded.api.get(f"{guarded.url}/openapi.json").json()["paths"]
    routes = [(method, re.sub("{.*?}", run["id"], path)) for path in paths for method in paths[path]]
    pages = (
        "/",
        "/runs",
        f"/runs/{run['id']}",
        "/compare",
        "/aggregate",
        "/sql",
        "/folders",
        "/submit",
        "/docs",
    )
    routes += [("get", path) for path in (*pages, "/live?url=/", "/openapi.json", "/nothing", "/static")]
    assert len(routes) > 40
    for method, path in routes:
        for headers in ({}, bearer("wrong"), bearer(FULL[:-1]), {"Cookie": f"token={FULL}"}):
            assert stranger.request(method, path, headers=headers).status_code == (
                200 if path == "/healthz" else 401
            )
        with stranger.stream(method, path, headers=bearer(READ)) as response:
            assert (response.status_code == 403) == (method != "get" and path != "/api/v1/sql"), path
    assert guarded.client.run(run) == run
    reader = rlboard.Client(guarded.url, token=READ)
    assert reader.sql("SELECT 1")["rows"] == [[1]]
    with pytest.raises(rlboard.NotAllowed, match="may only read"):
        reader.cancel(run)
    assert not re.search(f"{FULL[:-1]}|{READ}", guarded.output)
    assert all("RLBOARD_TOKEN" not in each.environ() for each in guarded.family()[1:])


def test_a_login_gives_a_cookie_that_other_sites_cannot_use(guarded, stranger):
    refused = stranger.get("/runs?q=a", headers=HTML)
    assert (refused.status_code, 'name="then" value="/runs?q=a"' in refused.text) == (401, True)
    assert stranger.post("/login", data={"token": "wrong"}).status_code == 401
    for then, where in (
        ("/runs?q=a", "/runs?q=a"),
        ("//evil.test", "/"),
        ("/\\evil.test", "/"),
        ("http://a.test", "/"),
    ):
        login = stranger.post("/login", data={"token": FULL, "then": then})
        assert (login.status_code, login.headers["location"]) == (303, where)
    cookie = login.headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, FULL in cookie) == (True, True, False)
    assert stranger.get("/api/v1/runs").status_code == 200
    assert stranger.get("/api/v1/runs", headers=bearer(*stranger.cookies.values())).status_code == 401
    assert (
        stranger.post("/api/v1/runs", json=SPEC, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    )
    stranger.post("/logout")
    assert stranger.get("/api/v1/runs").status_code == 401


def test_the_queue_has_a_limit_that_a_crowd_cannot_pass(guarded):
    def submit(seed):
        return guarded.api.post(
            "/runs", json=SPEC | {"seeds": [seed, seed + 100]}, headers={"Idempotency-Key": str(seed)}
        )

    for run in guarded.client.runs(state="queued"):
        guarded.client.cancel(run)
    with ThreadPoolExecutor(16) as pool:
        answers = dict(enumerate(pool.map(submit, range(16))))
    assert sorted(each.status_code for each in answers.values()) == [201] * 10 + [429] * 6
    queued = wait_until(lambda: len(runs := guarded.client.runs(state="queued")) == 20 and runs)
    for seed, answer in answers.items():
        assert submit(seed).json() == answer.json() if answer.is_success else "the limit is 20" in answer.text
    for run in queued:
        guarded.client.cancel(run)


def test_open_streams_have_a_limit(guarded):
    def is_refused():
        with guarded.api.stream("GET", "/events") as response:
            return response.status_code == 429 and b"RLBOARD_MAX_STREAMS" in response.read()

    wait_until(lambda: "rlboard_open_streams 0.0" in guarded.api.get(f"{guarded.url}/metrics").text)
    with ExitStack() as streams:
        for path in ("/api/v1/events", "/api/v1/events", "/live?url=/runs"):
            assert streams.enter_context(guarded.api.stream("GET", guarded.url + path)).status_code == 200
        assert is_refused()
        assert guarded.api.get("/runs").status_code == 200
    wait_until(lambda: not is_refused())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        # 4 * 4096 + 3 * 4096 ** 2 + 4096 * 2
        ({"params": {"net_arch": [4096] * 4}}, "params.net_arch: gives a network of 50,356,224 weights"),
        # 4 * 4096 * (4 + 4096) + 4096 * 2
        (
            {"model": "lstm", "params": {"hidden_dim": 4096}},
            "params.hidden_dim: gives a network of 67,182,592",
        ),
        # Two observations of 4, 2 actions and 4 more, at 4 bytes each.
        (
            {"steps": 10**9, "params": {"n_steps": 10**6, "n_envs": 256}},
            "params.n_steps: needs a buffer of 14,336 MB",
        ),
        (
            {"env": "FrozenLake-v1", "algorithm": "dqn", "steps": 10**9, "params": {"buffer_size": 10**8}},
            "params.buffer_size: needs a buffer of 16,000 MB, and the limit is 8,000 MB",
        ),
        (
            {
                "algorithm": "dqn",
                "model": "gru",
                "params": {
                    "batch_size": 1000,
                    "buffer_size": 10**8,
                    "sequence_length": 10**4,
                    "hidden_dim": 512,
                },
            },
            "params.batch_size: needs a buffer of",
        ),
        ({"seeds": list(range(1001))}, "seeds: should have at most 1000 items"),
    ],
)
def test_what_is_too_large_is_refused(viewer, spec, message):
    refusal = viewer.api.post("/runs", json=SPEC | spec)
    assert refusal.status_code == 422
    assert refusal.json()["detail"].startswith(message)


@pytest.mark.slow
def test_fifty_clients_at_once_lose_and_duplicate_nothing(viewer):
    def submit(number):
        spec = SPEC | {"seeds": [number, 100 + number], "tags": ["crowd"]}
        with http_client() as client:
            answer = client.post(
                f"{viewer.url}/api/v1/runs", json=spec, headers={"Idempotency-Key": f"c{number}"}
            )
        return [run["id"] for run in answer.raise_for_status().json()["runs"]]

    # Each also sends its request twice, as after a lost answer.
    with ThreadPoolExecutor(100) as pool:
        answers = list(pool.map(submit, [number // 2 for number in range(100)]))
    assert answers[::2] == answers[1::2]
    acknowledged = sorted(run for runs in answers[::2] for run in runs)
    assert sorted(run["id"] for run in viewer.client.runs(tag="crowd")) == acknowledged
    with viewer.database_locked() as database:
        queued = [run for (run,) in database.execute("SELECT run_id FROM jobs") if run in acknowledged]
    assert (sorted(queued), len(queued)) == (acknowledged, 100)
    assert not list((viewer.data / "runs").glob(".*"))


def test_prometheus_can_read_the_metrics(guarded):
    def samples():
        families = text_string_to_metric_families(guarded.api.get(f"{guarded.url}/metrics").text)
        return {
            (each.name, *each.labels.values()): each.value for family in families for each in family.samples
        }

    before = samples()
    guarded.client.pause(guarded.client.submit(SPEC, seeds=[0, 1])[0])
    guarded.api.get("/made/up")
    after = samples()
    for name in (
        ("rlboard_runs", "paused"),
        ("rlboard_queue_length",),
        ("rlboard_http_requests_total", "POST", "pause_run", "202"),
        ("rlboard_http_requests_total", "GET", "other", "404"),
    ):
        assert after[name] == before.get(name, 0) + 1
    assert after["rlboard_database_up",] == 1
    assert after["rlboard_disk_free_bytes",] > 0


@pytest.mark.parametrize(
    ("host", "origin", "site", "status"),
    [
        ("lab:8000", "http://lab:8000", None, 200),
        ("127.0.0.1:8000", "https://lab:8443", None, 200),
        ("lab", "https://lab:8443", None, 200),
        ("lab:8000", "http://lab:9999", None, 403),
        ("lab", "https://lab:9999", "same-site", 403),
    ],
)
def test_another_port_of_an_allowed_host_is_another_site(host, origin, site, status):
    transport = httpx.ASGITransport(AuthMiddleware(PlainTextResponse("in"), AuthConfig(hosts=["lab"])))
    headers = {"Host": host, "Origin": origin} | ({"Sec-Fetch-Site": site} if site else {})
    request = httpx.Request("POST", "http://localhost/api/v1/runs", headers=headers)
    assert asyncio.run(transport.handle_async_request(request)).status_code == status


def test_a_plug_in_may_use_a_known_name_for_something_that_is_no_count():
    [config] = resolve(RunSpec.parse({"env": "CartPole-v1", "algorithm": "ppo"}), inspect_here)
    config.params.update(batch_size="auto", buffer_size=None, n_steps=10**7)
    with pytest.raises(rlboard.InvalidInput, match="needs a buffer"):
        Limits(buffer_mb=1).check_size(config, inspect_here(EnvSpec("CartPole-v1")))
