"""No request that schemathesis can derive from the OpenAPI schema, valid or not, gives a 5xx.

`SCHEMA_EXAMPLES=500 SCHEMA_SEED=7` searches for longer, and elsewhere.
"""

import json
import os
import shutil
from itertools import product

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from harness import ROOT, Server, wait_until, write_run

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("SCHEMA_EXAMPLES", 12))
SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}
SWEEP = {"method": "pb2", "base": SPEC, "space": {"gamma": {"uniform": [0.5, 1]}}, "population": 2}
STUDY = {"envs": ["CartPole-v1"], "base": SPEC, "variants": {"a": {}, "b": {"steps": 500}}, "seeds": 2}
EXTREMES = (
    *('"\\ud800"', '["\\ud800"]', '"\\u0000"', '"\xff"', '"1e999"', "NaN", "-1e999", "1e308", str(2**64)),
    *("9" * 400, "9" * 5000, "[" * 300 + "]" * 300, "[" * 5000 + "]" * 5000),
)
"""JSON, or nearly, that schemathesis does not write."""


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    """With no workers, so nothing that is submitted runs."""
    data, watched = tmp_path_factory.mktemp("stocked"), tmp_path_factory.mktemp("watched")
    shutil.copytree(ROOT / "tests" / "formats" / "v1" / "runs", data / "runs")
    for number, algorithm in enumerate("aabb"):
        write_run(watched / str(number), [1, float("nan"), number], env="CartPole-v1", algorithm=algorithm)
    with Server(data, "--workers=0", "--watch", watched) as server:
        server.watched = watched
        server.client.pause(server.client.submit(SPEC, seeds=[0, 1, 2])[0])
        server.client.submit_sweep(SWEEP)
        wait_until(lambda: len(server.client.runs()) == 13)
        yield server


def real_values(server, runs):
    """By the name of a parameter or field. Made-up ones alone would seldom get past a 404 or a 422."""
    ids, groups = [run["id"] for run in runs], sorted({run["group"] for run in runs})
    return {
        **dict.fromkeys(("run_id", "runs"), ids),
        **dict.fromkeys(("a", "b", "group", "groups"), groups),
        **{name: [each["id"] for each in server.client.sweeps()] for name in ("sweep_id", "sweep")},
        "base": [SPEC],
        "space": [SWEEP["space"], {"n_epochs": [1, 2]}],
        "env": ["CartPole-v1", "Pendulum-v1"],
        "algorithm": ["ppo", "dqn", "sac"],
        "model": ["mlp", "lstm"],
        "device": ["cpu"],
        "key": ["eval_return", "loss"],
        "which": ["best", "latest", "200"],
        "sort": ["name", "-scores.final", "params.gamma"],
        "path": [str(server.watched)],
        "query": ["SELECT * FROM runs"],
    }


def search(server, operation, real):
    """The statuses that it was answered with."""
    statuses = []

    @seed(int(os.environ.get("SCHEMA_SEED", 0)))
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(
        st.one_of([operation.as_strategy(mode) for mode in GenerationMode]), st.randoms(use_true_random=True)
    )
    def send(case, random):
        for values in (case.path_parameters, case.query, case.body):
            for name in sorted(real.keys() & values) if isinstance(values, dict) else ():
                if random.random() < 0.8:
                    values[name] = random.choice(real[name])
        response = case.call(allow_redirects=False)
        assert response.status_code < 500, f"{case.as_curl_command()}\n{server.output[-3000:]}"
        statuses.append(response.status_code)

    send()
    return statuses


def test_no_generated_request_gives_a_server_error(stocked):
    schema = schemathesis.openapi.from_dict(stocked.get(f"{stocked.url}/openapi.json"))
    schema.config.update(base_url=stocked.url)
    # The stream of events takes no input, and never ends.
    operations = [each.ok() for each in schema.exclude(path="/api/v1/events").get_all_operations()]
    operations.sort(key=lambda each: (each.method != "get", each.method == "delete", "cancel" in each.path))
    real = real_values(stocked, stocked.client.runs(sort="seed"))
    answers = {each.label: search(stocked, each, real) for each in operations}
    print(*(f"{label}: {len(each)} cases, {sorted(set(each))}" for label, each in answers.items()), sep="\n")
    assert len(answers) > 25
    assert sum(min(statuses) < 300 for statuses in answers.values()) > len(answers) // 2


def test_no_extreme_value_in_a_body_gives_a_server_error(stocked):
    [run] = stocked.client.submit(SPEC)
    stocked.client.pause(run)
    path, finished = f"/runs/{run['id']}", "/runs/ppo-pendulum-v1-s0-4387a28e"
    for method, route, body, fields in (
        ("POST", "/runs", SPEC, ("env", "algorithm", "model", "steps", "seeds", "name", "tags", "device")),
        ("POST", "/runs", SPEC, ("params.gamma", "params.net_arch", "params.HERE", "evaluation.every")),
        ("POST", "/runs", SPEC, ("env_kwargs.max_episode_steps", "HERE")),
        ("PATCH", path, {}, ("name", "tags", "notes", "step_key", "return_key")),
        ("PATCH", path, {}, ("params.learning_rate", "params.batch_size", "params.n_epochs", "params.HERE")),
        ("PATCH", f"/folders?path={stocked.watched}", {}, ("step_key",)),
        ("POST", f"{finished}/extend", {}, ("steps",)),
        ("POST", "/confirm", {"env": "Pendulum-v1"}, ("env", "top")),
        ("POST", "/runs", SPEC, ("schedule", "evaluation.test_env_kwargs")),
        ("POST", "/sweeps", SWEEP, ("space.gamma", "space.HERE", "population", "interval", "seed", "name")),
        ("POST", "/studies", STUDY, ("envs", "name", "base", "base.params", "base.HERE", "HERE")),
        (
            "POST",
            "/studies/cost",
            STUDY,
            ("variants", "variants.HERE", "seeds", "margin", "margin.HERE", "rank_by"),
        ),
        ("POST", "/sql", {}, ("query",)),
        ("POST", "/storage/prune", {"dry_run": True}, ("days",)),
    ):
        for field, value in product(fields, EXTREMES):
            outer, _, inner = field.partition(".")
            given = "HERE" if "HERE" not in field else 1
            text = json.dumps(body | {outer: {inner: given} if inner else given}).replace('"HERE"', value)
            content, headers = text.encode("latin-1"), {"Content-Type": "application/json"}
            response = stocked.api.request(method, route, content=content, headers=headers)
            assert response.is_success or response.status_code in (404, 409, 422), (route, text[:200])
    for page in ("/", "/runs", "/sweeps", path, "/folders", "/api/v1/runs?format=csv"):
        assert stocked.api.get(stocked.url + page).status_code == 200
