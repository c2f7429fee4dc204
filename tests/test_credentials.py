"""What counts as a credential, and that planted ones come out nowhere. All of them are made up."""

import hashlib
import json
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.numpy

import rlboard
from harness import ENVIRONMENT, QUICK, RLBOARD, Server, ServerProcess, cli, wait_until, write_run
from rlboard.credentials import HIDDEN, credentials_in, hide_credentials, hide_in_text
from trackers import write_mlflow, write_mlflow_db, write_wandb

SUPPORT = Path(__file__).with_name("support")
PLANTED = re.compile(b"planted", re.IGNORECASE)
PLUG_IN = """
import rlboard
from rlboard.spec.params import PpoParams

class KeyedParams(PpoParams):
    hf_token: str = ""

ENTRY = rlboard.AlgorithmEntry("Keyed", "keyed_learner:KeyedPpo", KeyedParams, ("discrete",))
"""
LEARNER = """
from rlboard.trainer.algorithms.ppo import Ppo

class KeyedPpo(Ppo):
    def __init__(self, params, task):
        assert params.hf_token.startswith("planted")
        super().__init__(params, task)
"""


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKey", "APIKEY", "WANDB_API_KEY", "hf_token", "token", "secret", "db.password"),
        *("aws_secret_access_key", "client-secret", "Authorization", "PGPASSWORD", "wandb_key", "my_token"),
    ],
)
def test_a_credential_by_its_name(name):
    assert hide_credentials({"a": [{name: "x7-made-up"}]}) == {"a": [{name: HIDDEN}]}


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("postgresql://me:p@ss/w0rd@db:5432/runs", "postgresql://[hidden]@db:5432/runs"),
        ("redis://:made-up@db", "redis://[hidden]@db"),
        ("https://a.test/v1?n=1&api_key=made-up&m=2", "https://a.test/v1?n=1&api_key=[hidden]&m=2"),
        ("host=db password=made-up", "host=db password=[hidden]"),
        ("train.py --api-key made-up --lr 1", "train.py --api-key [hidden] --lr 1"),
        (["--hf-token", "made-up", "wandb.api_key=x"], ["--hf-token", HIDDEN, "wandb.api_key=[hidden]"]),
        ("Config(lr=1, api_key='made up')", "Config(lr=1, api_key='[hidden]')"),
        ('{"api_key": "made-up", "lr": 1}', '{"api_key": "[hidden]", "lr": 1}'),
        ("sk-" + "x0" * 12, HIDDEN),
        ({"credentials": {"user": "me", "port": 1}}, {"credentials": {"user": HIDDEN, "port": 1}}),
        ({"token": {"value": "made-up-1", "desc": None}}, {"token": {"value": HIDDEN, "desc": None}}),
        ({"key": "0a1b" * 10, "password": 123456}, {"key": HIDDEN, "password": HIDDEN}),
    ],
)
def test_a_credential_by_its_shape(value, shown):
    assert hide_credentials({"setting": value}) == {"setting": shown}
    assert hide_credentials({"setting": shown}) == {"setting": shown}


def test_ordinary_settings_are_left_alone():
    settings = {
        "max_tokens": 512,
        "n_tokens": "1024",
        "tokenizer": "gpt2-medium",
        "eos_token": "<|endoftext|>",
        "token": "X",
        "secret": "elephant",
        "obs_key": "robot0_eye_in_hand_image",
        "key": "reward",
        "use_auth_token": True,
        "api_key": None,
        "hf_token": "",
        "n_pass": 2,
        "task": "risk-averse" * 4,
        "url": "http://db:5432/a@b",
        "repo": "ssh://git@a.test/b",
        "commit": "0a1b" * 10,
    }
    assert hide_credentials(settings) == settings
    traceback = "KeyError: 'reward'\n    client = connect(api_key, key=name)\n"
    assert hide_in_text(traceback) == traceback


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("cut short: made/up\\value-01...", "cut short: [hidden]..."),
        ("made/up\\value-0step 1\n123456789abcdef", "[hidden]step 1\n[hidden]"),
        ("'made/up\\\\value-0123456789abcdef'", "'[hidden]'"),
        ("GET /made%2Fup%5Cvalue-0123456789abcdef", "GET /[hidden]"),
        ("made up, with the value-0 of 0123456789", "made up, with the value-0 of 0123456789"),
    ],
)
def test_a_known_value_is_hidden_in_pieces_and_in_other_spellings(printed, shown):
    assert hide_in_text(printed, credentials_in({"api_key": "made/up\\value-0123456789abcdef"})) == shown


def settings_of(seed):
    return {
        "api_key": f"planted-key-{seed}",
        "hub": {"hf_token": f"planted-token-{seed}"},
        "storage": f"postgresql://me:planted{seed}@db/runs",
        "max_tokens": 512,
    }


def leaks_in_answers(server):
    runs = server.client.runs()
    sweeps = [each["id"] for each in server.get("/sweeps")["sweeps"]]
    paths = ["/", "/runs", "/compare", "/aggregate", "/folders", "/sweeps", "/metrics"]
    for route in ("runs", "leaderboard", "curves", "sweeps", "folders"):
        paths += [f"/api/v1/{route}", f"/api/v1/{route}?format=csv"]
    paths += [f"{prefix}/sweeps/{each}" for each in sweeps for prefix in ("", "/api/v1")]
    for run in runs:
        paths += [f"/runs/{run['id']}", f"/submit?from={run['id']}", f"/?env={run['env']}"]
        paths += [
            f"/api/v1/runs/{run['id']}{end}" for end in ("", "/logs", "/metrics", "/checkpoints/latest")
        ]
    answers = {path: server.api.get(server.url + path).content for path in paths}
    for (table,) in server.client.sql(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'main'"
    )["rows"]:
        answers[table] = json.dumps(server.client.sql(f"SELECT * FROM {table}")).encode()
    return [path for path, answer in answers.items() if PLANTED.search(answer)]


def leaks_in_files(data):
    files = (path for path in data.rglob("*") if path.is_file() and path.parent.name != "code")
    return {path.name for path in files if PLANTED.search(path.read_bytes())}


@pytest.mark.slow
def test_those_in_watched_configurations_and_in_start_run_come_out_nowhere(tmp_path):
    watched, data, curve = tmp_path / "watched", tmp_path / "data", [(100, 1.0), (200, 2.0)]
    for seed in (0, 1):
        settings = settings_of(seed) | {"seed": seed}
        write_run(watched / f"json{seed}", [1, 2], env="Json", **settings)
        folder = write_run(watched / f"yaml{seed}", [1, 2])
        (folder / "config.yaml").write_text(json.dumps(settings | {"env": "Yaml"}))
        folder = write_run(watched / f"printed{seed}", [1, 2])
        (folder / "args.txt").write_text(f"Namespace(env='Printed', seed={seed}, api_key='planted{seed}')")
        rows = [{"_step": step, "eval_return": value} for step, value in curve]
        folder = watched / "wandb" / f"offline-run-20240101_00000{seed}-abc{seed}"
        write_wandb(folder, rows, f"abc{seed}", config=settings | {"env": "Wandb"})
        tracked = {"metrics": {"eval_return": curve}, "tags": {"token": f"planted-{seed}"}}
        write_mlflow(watched / "mlruns" / "1" / f"r{seed}", params=settings | {"env": "Mlflow"}, **tracked)
        write_mlflow_db(watched / "db" / "mlflow.db", f"r{seed}", params=settings | {"env": "Db"}, **tracked)
        (folder := watched / f"table_seed{seed}").mkdir()
        lines = [f"{step},{value},Table,planted{seed}\n" for step, value in curve]
        (folder / "log.csv").write_text("step,eval_return,env,api_key\n" + "".join(lines))
        kwargs = {"password": f"planted{seed}"} if seed else {}
        run = rlboard.start_run("Logged", "a", seed, settings_of(seed), env_kwargs=kwargs, data=data)
        run.log(100, {"eval_return": 1})
        run.save_checkpoint({"weight": 1.0}, 100)
        run.finish(ConnectionError(f"planted-key-{seed} has expired") if seed else None)
    (write_run(watched / "broken", [1]) / "config.yaml").write_text("api_key: planted: [")

    with Server(data, "--workers=0", "--watch", watched) as server:
        for env in ("Json", "Yaml", "Printed", "Wandb", "Mlflow", "Db", "Table", "Logged"):
            first, second = server.client.runs(env=env)
            assert first["group"] == second["group"], env
            assert env in ("Printed", "Table") or first["params"]["max_tokens"] == 512
        assert leaks_in_answers(server) == []
    assert list(data.glob("cache/**/manifest*"))
    assert leaks_in_files(data) == set()
    assert "planted" not in cli("list", f"--data={data}", "--format=csv").stdout


@pytest.mark.parametrize("config", ['{"api_key": "ZZZZ-ZZZZ"}', '{"api_key": "ZZZZ-ZZZZ", "damaged'])
def test_the_tail_of_a_log_may_start_inside_a_credential(tmp_path, config):
    folder = write_run(tmp_path / "runs" / "a", [1])
    (folder / "config.json").write_text(config)
    (folder / "worker.log").write_text(log := "with ZZZZ-ZZZZ password=ZZZZZ.ZZ end")
    with Server(tmp_path, "--workers=0") as server:
        [run] = server.client.runs()
        url = f"/runs/{run['id']}/logs"
        tails = [server.api.get(url, params={"tail": size + 1}).text for size in range(len(log))]
    assert [each for each in tails if "Z" in each] == []
    assert tails[-1] == "with [hidden] password=[hidden] end"
    assert tails[4].endswith("has them]\n[hidden] end")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def plant_as_an_early_release_did(folder, kwargs):
    edit_json(folder / "config.json", env_kwargs=kwargs)
    edit_json(folder / "status.json", error="planted-1 has expired", traceback="OSError: planted-1")
    resumed = {"kind": "resume", "at": "2026-01-01T00:00:00+00:00", "step": 0, "cause": "planted-1 is old"}
    (folder / "events.json").write_text(json.dumps([resumed | {"warnings": ["planted-1 is old"]}]))
    (folder / "worker.log").write_text("connecting with planted-1\n")
    index = json.loads((folder / "checkpoints" / "index.json").read_text())
    for each in index["checkpoints"]:
        path = folder / "checkpoints" / f"step-{each['step']}.safetensors"
        with safetensors.safe_open(path, "numpy") as file:
            card = json.loads(file.metadata()["rlboard"]) | {"env_kwargs": kwargs}
        weights = safetensors.numpy.save(safetensors.numpy.load_file(path), {"rlboard": json.dumps(card)})
        path.write_bytes(weights)
        each.update(size=len(weights), sha256=hashlib.sha256(weights).hexdigest())
    edit_json(folder / "checkpoints" / "index.json", **index)


@pytest.mark.slow
def test_those_that_an_early_release_stored_are_not_served_and_its_files_stay(tmp_path):
    data = shutil.copytree(Path(__file__).with_name("formats") / "v5", tmp_path / "data")
    run, untouched = "ppo-cartpole-v1-s1-51a155f8", "ppo-cartpole-v1-s0-dd0194fe"
    plant_as_an_early_release_did(data / "runs" / run, {"api_key": "planted-1", "level": 2})
    sweep = data / "sweeps" / "pb2-cartpole-v1-0fd122a2.json"
    searched = {"method": "grid", "space": {"env_kwargs.token": {"choice": ["planted-1", "planted-2"]}}}
    initial = [{"env_kwargs.token": f"planted-{number}"} for number in (1, 2)]
    edit_json(sweep, spec=json.loads(sweep.read_text())["spec"] | searched, initial=initial, rounds=[])
    stored = {path: path.read_bytes() for path in [sweep, *(data / "runs" / run).glob("**/*.*")]}

    with Server(data, "--workers=0") as server:
        assert leaks_in_answers(server) == []
        assert server.client.run(run)["error"] == "[hidden] has expired"
        downloaded = server.client.download(run, tmp_path / "served.safetensors")
        as_it_is = (data / "runs" / untouched / "checkpoints" / "best.safetensors").read_bytes()
        assert server.api.get(f"/runs/{untouched}/checkpoints/best").content == as_it_is
    cli("download", run, f"--data={data}", "-o", tmp_path / "copied.safetensors")
    assert (tmp_path / "copied.safetensors").read_bytes() == downloaded.read_bytes()
    assert rlboard.load_policy(downloaded).env_kwargs == {"level": 2}
    original = data / "runs" / run / "checkpoints" / "best.safetensors"
    assert safetensors.numpy.save(safetensors.numpy.load_file(downloaded)) == safetensors.numpy.save(
        safetensors.numpy.load_file(original)
    )
    assert leaks_in_files(data / "cache") == set()
    assert {path: path.read_bytes() for path in stored} == stored


@pytest.mark.slow
def test_those_of_sb3_callback_are_not_written(tmp_path, monkeypatch):
    import gymnasium
    from stable_baselines3 import PPO

    import keyed_envs  # noqa: F401

    model = PPO("MlpPolicy", gymnasium.make("Keyed-v0", api_key="planted-0"), n_steps=8, batch_size=8)
    model.learn(16, callback=rlboard.Sb3Callback(data=tmp_path, params=settings_of(0)))
    [config] = tmp_path.glob("runs/*/config.json")
    assert json.loads(config.read_text())["env_kwargs"] == {"api_key": HIDDEN}
    assert leaks_in_files(tmp_path) == set()


@pytest.mark.slow
def test_a_submitted_run_gets_its_keys_and_only_its_configuration_has_them(tmp_path):
    data, site = tmp_path / "data", tmp_path / "site"
    (about := site / "keyed-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: keyed\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[rlboard.algorithms]\nkeyed = keyed_entry:ENTRY\n")
    (site / "keyed_entry.py").write_text(PLUG_IN)
    (site / "keyed_learner.py").write_text(LEARNER)
    path = ":".join([str(site), str(SUPPORT), *sys.path])
    variables = {"PYTHONPATH": path, "RLBOARD_TOKEN": "planted-0123456789abcdef"}

    def spec(seed, **kwargs):
        params = QUICK["params"] | {"hf_token": f"planted-token-{seed}"}
        about = {"env": "Keyed-v0", "algorithm": "keyed", "seed": seed, "steps": 200, "params": params}
        return QUICK | about | {"env_kwargs": {"api_key": f"planted-{seed}"} | kwargs}

    worker = [*RLBOARD, "worker", "--workers=1", f"--data={data}", "--import=keyed_envs"]
    with (
        ServerProcess(data, "--workers=0", "--import=keyed_envs", **variables) as server,
        (data / "worker-output.txt").open("w") as output,
        subprocess.Popen(worker, env=ENVIRONMENT | variables, stdout=output, stderr=output) as process,
    ):
        try:
            client = server.client
            submitted = [
                *client.submit(spec(0)),
                *client.submit(spec(1)),
                *client.submit(spec(2, fails_at=7)),
            ]
            first, second, failed = client.wait(submitted)
            assert (first["state"], first["group"]) == ("finished", second["group"]), first["error"]
            assert failed["error"] == "ConnectionError: [hidden] has expired"
            log = server.api.get(f"/runs/{first['id']}/logs").text
            assert ("connecting with [hidden]" in log, "RLBOARD_TOKEN" in log) == (True, False)
            assert server.api.get(f"/runs/{first['id']}/video").content.startswith(b"GIF")
            assert stat.S_IMODE(Path(first["path"]).stat().st_mode) == 0o700

            sweep = {"method": "grid", "base": spec(3), "space": {"gamma": {"choice": [0.5]}}}
            confirmed = server.api.post("/confirm", json={"env": "Keyed-v0", "top": 1, "seeds": 1})
            assert confirmed.status_code == server.api.post("/sweeps", json=sweep).status_code == 201
            client.extend(first, 100)
            wait_until(lambda: not client.runs(state="queued") and not client.runs(state="running"))
            assert [run["id"] for run in client.runs(state="failed")] == [failed["id"]]

            for route, body, says in [
                ("/runs", spec(0, api_key="wrong-planted"), "[hidden] is not accepted"),
                ("/runs", spec(0, api_key="planted/" * 20), "[hidden] may name a file"),
                ("/runs", spec(0, storage="postgresql://me:planted@db"), "may name a file"),
                ("/runs", spec(0, **first["env_kwargs"]), "give its value again"),
                ("/sweeps", sweep | {"space": {"hf_token": {"choice": ["planted"]}}}, "is a credential"),
            ]:
                refusal = server.api.post(route, json=body)
                assert (refusal.status_code, "planted" in refusal.text) == (422, False), refusal.text
                assert says in refusal.text
            assert leaks_in_answers(server) == []
            assert "compiled code has [hidden]" in server.output
            assert "planted" not in server.output
        finally:
            process.terminate()
    assert leaks_in_files(data) == {"config.json", "templates.json"}
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in data.rglob("templates.json")} == {0o700}
