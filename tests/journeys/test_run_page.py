"""A run's page, and the form that repeats the run, in headless Chromium."""

import json
import shlex

import numpy as np
import pytest
from playwright.sync_api import expect

import rlboard
from harness import QUICK, append_rows, write_run
from made_weights import random_weights
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.status import Status, record_end, record_waiting, write_status

OWN = {"format_version": 1, "versions": {}}


def test_finding_out_why_a_run_failed_and_running_it_again_without_the_cause(service, page):
    [run] = service.client.wait(service.client.submit(QUICK, name="wobbly", env_kwargs={"fault": "raise"}))
    page.goto(f"{service.url}/runs?q=wobbly")
    page.get_by_label("State", exact=True).select_option("failed")
    expect(page.locator(".runs tbody")).to_contain_text("RuntimeError: the <b>wheel</b> fell off")
    page.get_by_role("link", name="wobbly").click()
    why = page.get_by_role("region", name="Why it failed")
    expect(why.get_by_role("heading")).to_have_text("RuntimeError: the <b>wheel</b> fell off")
    expect(why).to_be_in_viewport(ratio=1)
    expect(why.locator("pre")).to_contain_text("toy_envs.py")
    why.get_by_role("link", name="The log").click()
    expect(page.locator(".log")).to_be_in_viewport()

    page.get_by_role("link", name="Run again with changes").click()
    page.get_by_text("Evaluation, environment").click()
    expect(page.locator("[name=env_kwargs]")).to_have_value('{"fault": "raise"}')
    page.locator("[name=env_kwargs]").fill("")
    expect(page.locator("#differences li")).to_have_text(['env_kwargs: {"fault": "raise"} → default ({})'])
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("h1")).to_have_text("wobbly finished")
    assert service.client.run(page.url.rpartition("/")[2])["params"] == run["params"]


@pytest.mark.parametrize(
    "spec",
    [
        {"env": "Pendulum-v1", "algorithm": "sac", "seed": 7, "tags": ["a, b", "it's"], "log_every": 3},
        {
            "env": "rlboard/GoNogo-v0",
            "algorithm": "a2c",
            "model": "mpn",
            "name": "<b>plastic</b>",
            "params": {"learning_rate": 1 / 3000, "normalize_advantage": True, "net_arch": []},
            "schedule": [{"step": 50, "params": {"gamma": 0.5}}],
            "evaluation": {"every": 0, "test_env_kwargs": {}},
        },
    ],
    ids=["preset", "unusual"],
)
def test_submitting_the_filled_form_unchanged_gives_the_same_configuration(viewer, page, spec):
    [run] = viewer.client.submit(spec)
    page.goto(f"{viewer.url}/submit?from={run['id']}")
    expect(page.locator("#differences")).to_contain_text("The settings are those of that run")
    printed = json.loads(shlex.split(page.locator("#curl").text_content())[-1])
    with page.expect_request("**/api/v1/runs") as sent:
        page.get_by_role("button", name="Submit").click()
    assert sent.value.post_data_json == printed
    page.wait_for_url("**/runs/*")
    again = viewer.client.run(page.url.rpartition("/")[2])
    assert again["id"] != run["id"]
    for field in ("group", "name", "tags", "seed"):
        assert again[field] == run[field]


def test_the_form_is_in_its_address(viewer, page):
    page.goto(f"{viewer.url}/submit")
    page.locator("[name=algorithm]").select_option("dqn")
    page.locator("[name='sweep.method']").select_option("random")
    expect(page.locator("#curl")).to_contain_text('"learning_rate":{"log_uniform":[0.00001,0.01]}')
    page.get_by_label("Values", exact=True).fill("1e-4, 1e-3")
    page.locator("summary", has_text="Parameters").click()
    page.locator("[name='params.gamma']:enabled").fill("0.5")
    space = "space=learning_rate:log_uniform:1e-4,+1e-3"
    expect(page).to_have_url(f"{viewer.url}/submit?algorithm=dqn&method=random&params.gamma=0.5&{space}")
    command = page.locator("#curl").text_content()
    page.goto(f"{viewer.url}/healthz")
    page.go_back()
    expect(page.locator("[name='params.gamma']:enabled")).to_have_value("0.5")
    assert page.locator("#curl").text_content() == command


def test_only_what_rlboard_trained_can_be_run_again_and_a_changed_run_says_so(viewer):
    write_run(viewer.data / "runs" / "theirs", [1], env="E")
    assert viewer.api.get(f"{viewer.url}/submit?from=theirs").status_code == 409
    assert viewer.api.get(f"{viewer.url}/submit?from=nothing").status_code == 404
    [run] = viewer.client.submit(env="CartPole-v1", algorithm="ppo")
    viewer.client.pause(run)
    write_status(viewer.data / "runs" / run["id"], Status("paused", started_at=run["created_at"]))
    viewer.client.change(run, gamma=0.5)
    assert (
        "changed during training (gamma=0.98 until now)"
        in viewer.api.get(f"{viewer.url}/submit?from={run['id']}").text
    )


def test_what_is_being_typed_outlasts_updates_and_only_that_is_saved(viewer, page):
    folder = write_run(viewer.data / "runs" / "edited", steps=1000, tags=["a, b"], **OWN)
    append_rows(folder, ({"step": 100 * n, "time": 60 * n, "train_return": n} for n in (1, 2)))
    write_status(folder, Status("running"))
    page.goto(f"{viewer.url}/runs/edited?key=none")
    # 800 steps to go, at 100 a minute.
    expect(page.locator("[data-key=left] dd")).to_have_text("8 min")
    assert "8 min left" in viewer.api.get(f"{viewer.url}/runs?q=edited").text
    page.get_by_text("Edit name, tags and notes").click()
    page.get_by_label("Tags").press("End")
    page.keyboard.type(", new")
    page.get_by_label("Notes").focus()
    page.keyboard.type("first")
    viewer.api.patch("/runs/edited", json={"name": "renamed", "notes": "theirs"})
    record_end(folder, "failed", "it broke")
    expect(page.locator("h1")).to_have_text("renamed failed")
    record_waiting(folder, "paused")
    expect(page.locator("h1")).to_have_text("renamed paused")
    page.keyboard.type(" and second")
    expect(page.get_by_label("Name")).to_have_value("renamed")
    with page.expect_request("**/api/v1/runs/edited") as sent:
        page.keyboard.press("Control+Enter")
    assert sent.value.post_data_json == {"tags": ["a, b", "new"], "notes": "first and second"}
    expect(page.locator(".prose")).to_have_text("first and second")
    expect(page.get_by_label("Notes")).to_be_hidden()


def test_a_run_says_how_it_did_and_leads_to_its_weights_and_its_leaderboard(viewer, page):
    folder = write_run(viewer.data / "runs" / "led", [10, 10], env="Acrobot-v1", name="led", **OWN)
    CheckpointStore(folder).save(100, random_weights("Acrobot-v1"), 1.0)
    write_status(folder, Status("finished"))
    page.goto(f"{viewer.url}/runs/led?key=none")
    expect(page.locator(".leader")).to_have_text("Finished after 200 steps. Its final return is 10.0.")
    expect(page.locator(".next")).to_contain_text("The best weights are from step 100.")
    expect(page.locator("main .primary:visible")).to_have_text(["Download best weights"])
    page.get_by_role("link", name="See the leaderboard").click()
    expect(page.locator(".leaderboard")).to_contain_text("10.0")


def test_every_metric_can_be_reached(viewer, page):
    folder = write_run(viewer.data / "runs" / "many", [1, 2], key="rollout/ep_rew_mean")
    row = {f"layer/{n:02}": n for n in range(27)} | {"train/approx_kl": 0.1, "test_return": 5}
    append_rows(folder, [{"step": 200, **row}])
    page.goto(f"{viewer.url}/runs/many")
    titles = page.locator("figcaption code")
    expect(titles).to_have_count(24)
    expect(page.locator("#scores tr", has_text="test_return")).to_contain_text("5.00")
    page.get_by_role("link", name="Next metrics").click()
    expect(titles).to_have_text(["layer/23", "layer/24", "layer/25", "layer/26", "train/approx_kl"])
    expect(page.locator("figure").last).to_contain_text("How far each round of updates moves the policy")
    page.get_by_label("Find a metric").fill("rew")
    expect(titles).to_have_text(["train_return"])
    expect(page).to_have_url(f"{viewer.url}/runs/many?key=rew")


def test_the_printed_program_runs_as_it_is(viewer, page, tmp_path, monkeypatch):
    def printed_by(run_id):
        page.goto(f"{viewer.url}/runs/{run_id}?key=none")
        printed = []
        exec(page.locator("#snippet").text_content(), {"print": lambda *values: printed.extend(values)})
        return printed

    monkeypatch.chdir(tmp_path)
    for name, env, key in [
        ("alone", "CartPole-v1", "loss"),
        ("pair", "rlboard/Tennis-v0", "player_return/a"),
    ]:
        folder = write_run(viewer.data / "runs" / name, [1], key=key, env=env, **OWN)
        CheckpointStore(folder).save(100, random_weights(env), 1.0)
        [total] = printed_by(name)
        assert total >= (5 if name == "alone" else -0.02)
    with rlboard.start_run(env="Mine", algorithm="mine", data=viewer.data) as run:
        run.save_checkpoint({"bias": np.ones(3)}, step=1)
    assert printed_by(run.id) == ["bias"]
