"""Studies over HTTP, and trained by real workers."""

import csv
import io
import json

import pytest

import rlboard
from harness import QUICK, Server, cli_json
from rlboard.errors import InvalidInput, NotAllowed, NotFound
from study_lab import STUDY

pytestmark = pytest.mark.slow


def test_the_routes(viewer):
    assert viewer.client.study_cost(STUDY)["runs"] == {"least": 4, "likely": 8, "most": 8}
    assert viewer.client.studies() == []
    variants = {"=cmd()": {}, "<b>": {"steps": 1001}}
    sent = [
        viewer.api.post("/studies", json=STUDY | {"variants": variants}, headers={"Idempotency-Key": "k"})
        for _ in range(2)
    ]
    assert [answer.status_code for answer in sent] == [201, 201]
    study = sent[0].json()
    assert [one["id"] for one in viewer.client.studies()] == [study["id"]]
    assert list(study["verdicts"]["CartPole-v1"]) == ["outcome", "winner", "remaining", "text"]
    assert {run["id"] for run in viewer.client.runs(study=study["id"])} == set(study["runs"])
    assert viewer.client.sql("SELECT study, count(*) FROM runs GROUP BY ALL")["rows"] == [[study["id"], 4]]
    rows = csv.DictReader(
        io.StringIO(viewer.api.get(f"/studies/{study['id']}?format=csv").text.lstrip("\ufeff"))
    )
    assert [(row["variant"], row["seed"]) for row in rows][1:3] == [("'=cmd()", "1"), ("<b>", "0")]

    path = f"/studies/{study['id']}"
    assert [viewer.api.delete(path).status_code, viewer.api.post(f"{path}/next").status_code] == [409, 409]
    commands = viewer.client.pause_study, viewer.client.resume_study, viewer.client.cancel_study
    assert [command(study)["state"] for command in commands] == ["paused", "queued", "cancelled"]
    viewer.client.delete_study(study)
    with pytest.raises(NotFound):
        viewer.client.study(study)


def test_mistakes_of_the_study_and_of_its_variants_come_together(viewer):
    with pytest.raises(InvalidInput) as caught:
        viewer.client.submit_study(
            STUDY, seeds=1, variants={"a": {}, "entropy": {"params": {"ent_coef": "x"}}}
        )
    assert [field for field, _ in caught.value.problems] == ["seeds", "variants.entropy.params.ent_coef"]
    assert viewer.api.post("/studies", json=[1]).status_code == 422
    body = viewer.get(f"{viewer.url}/openapi.json")["paths"]["/api/v1/studies"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"]["required"] == ["variants"]


def test_a_token_that_only_reads_may_look_and_no_more(tmp_path):
    tokens = {"RLBOARD_TOKEN": "w" * 20, "RLBOARD_READ_TOKEN": "r" * 20}
    with (
        Server(tmp_path, "--workers=0", **tokens) as server,
        rlboard.Client(server.url, token="r" * 20) as reader,
    ):
        study = server.client.submit_study(STUDY)
        assert reader.study(study)["id"] == reader.studies()[0]["id"]
        for command in (reader.pause_study, reader.cancel_study, reader.next_look, reader.delete_study):
            with pytest.raises(NotAllowed):
                command(study)
        with pytest.raises(NotAllowed):
            reader.study_cost(STUDY)


def test_a_study_with_a_baseline_a_population_and_a_new_variant_trains_to_its_verdict(service, tmp_path):
    client, base = service.client, QUICK | {"env": "CartPole-v1", "params": {"n_steps": 100, "n_envs": 1}}
    space = {"learning_rate": {"log_uniform": [1e-4, 1e-2]}}
    sweep = client.submit_sweep(
        method="pbt", base=base, space=space, population=2, interval=base["steps"] // 2
    )
    [baseline] = client.baseline(policy="random", like=sweep["runs"][0])
    sweep = client.wait_sweep(sweep)
    variants = {"tuned": {"run": sweep["runs"][0]}, "plain": {}, "chance": {"baseline": baseline["id"]}}
    spec = tmp_path / "study.json"
    spec.write_text(json.dumps({"base": base, "variants": variants, "seeds": 2}))
    [study] = cli_json("submit", spec, "--wait", "--url", service.url, RLBOARD_TOKEN=service.token)
    result = study["results"]["CartPole-v1"]
    assert (study["state"], len(study["runs"]), result["metric"]) == ("finished", 5, "test_return")
    for variant in result["variants"]:
        for seed in variant["seeds"]:
            assert seed["score"] == client.run(seed["run"])["scores"]["test"]
    tuned = client.run(result["variants"][0]["seeds"][0]["run"])
    assert tuned["confirms"] == client.run(sweep["best"])["group"]
    assert tuned["params"]["learning_rate"] == sweep["schedule"][0]["params"]["learning_rate"]
    assert [pair["test"] for pair in result["looks"][0]["pairs"]] == ["welch", "paired", "paired"]
    assert service.api.get(service.url + result["weights_url"]).headers["X-Run-Id"] == result["best_run"]
