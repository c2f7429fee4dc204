"""Starting a sweep from the form, and following it."""

from playwright.sync_api import expect

from browsing import open_menu
from harness import QUICK, cli_json, wait_until, weights_of

HOSTILE = "<script><b id=x>'\"{{7*7}}"


def traces(chart):
    return wait_until(lambda: chart.evaluate("chart => chart.data?.map(({name, x, y}) => ({name, x, y}))"))


def test_start_a_population_follow_it_and_confirm_it(service, page, tmp_path):
    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message) or dialog.accept())
    page.goto(f"{service.url}/submit?method=pb2")
    page.get_by_label("Environment").first.fill("Recall-v0")
    page.locator("[name=steps]").fill("6144")
    page.locator("[name='sweep.population']").fill("2")
    page.locator("[name='sweep.interval']").fill("2048")
    page.locator("[name='sweep.selection']").select_option("truncation")
    page.get_by_role("button", name="Add a parameter").click()
    row = page.locator("#space .dimension").last
    row.get_by_label("Parameter").fill("n_epochs")
    row.get_by_label("Kind").select_option("choice")
    row.get_by_label("Values").fill("0, 2")
    page.get_by_role("button", name="Submit").click()
    expect(row.locator(".problem")).to_contain_text("greater than or equal to 1")
    row.get_by_label("Values").fill("1, 2")
    expect(page.locator("#curl")).to_contain_text('"n_epochs":{"choice":[1,2]}')
    page.get_by_role("button", name="Submit").click()

    expect(page.locator("h1 .state")).to_have_text("finished")
    sweep = service.client.sweep(page.url.rpartition("/")[2])
    expect(page.locator(".members tbody tr")).to_have_count(2)
    expect(page.locator(".rounds tbody tr")).to_contain_text(["copied member"] * 2)
    drawn = traces(page.locator("[data-key=lineage] .chart"))
    arrows = [each for each in drawn if each["name"].startswith("copied")]
    assert sorted(
        (each["x"][at], *each["y"][at:][:2]) for each in arrows for at in range(0, len(each["x"]), 3)
    ) == [(each["step"], each["donor"], each["member"]) for each in sweep["lineage"]]
    winner = traces(page.locator("[data-key=schedules] [data-key=learning_rate] .chart"))[0]
    assert winner["y"][:-1] == [stage["params"]["learning_rate"] for stage in sweep["schedule"]]
    steps = [f"{stage['step']:,}" for stage in sweep["schedule"]]
    expect(page.locator("table.schedule td:first-child")).to_have_text(steps)
    assert sum(len(each["x"]) for each in traces(page.locator("[data-key=scatters] .chart").first)) == 4

    with page.expect_download() as download:
        page.get_by_role("link", name="Download best weights").click()
    download.value.save_as(tmp_path / "best")
    assert (tmp_path / "best").read_bytes() == weights_of(service.data / "runs" / sweep["best"], "best")
    page.get_by_role("button", name="Confirm on fresh seeds").dblclick()
    expect(page.locator("#report")).to_have_text("Queued 5 runs.")
    expect(page.locator("[data-key=confirmed] tbody td").nth(4)).to_have_text("5")

    page.get_by_role("link", name="member 1").click()
    page.locator(f"main a[href$='/sweeps/{sweep['id']}']").first.click()
    open_menu(page, "Manage").get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{service.url}/sweeps")
    assert len(questions) == 2
    assert "The 5 runs that confirm it go too" in questions[1]


def test_a_grid_with_text_that_stays_text(service, page):
    space = {"env_kwargs.fault": [HOSTILE, "other"]}
    sweep = service.client.submit_sweep(method="grid", base=QUICK, space=space, name=HOSTILE)
    page.goto(f"{service.url}/sweeps")
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".leaderboard tbody tr")).to_have_count(2)
    expect(page.locator(".leaderboard")).to_contain_text(HOSTILE)
    service.client.wait_sweep(sweep)
    expect(page.locator("[data-key=scatters] .xtick").first).to_contain_text("<script><b id=x>")
    expect(page.locator(".members tbody tr")).to_have_count(2)
    assert page.locator("b#x, main script").count() == 0


def test_the_form_takes_the_model_and_preset_of_a_family_of_environments(viewer, page):
    page.goto(f"{viewer.url}/submit")
    page.get_by_label("Environment").first.fill("procgen/StarpilotEasy-v0")
    expect(page.locator("[name=model]")).to_have_value("impala")
    expect(page.locator("[name=steps]")).to_have_attribute("placeholder", "25000000")
    page.locator("[name=model]").select_option("mlp")
    expect(page.locator("#curl")).to_contain_text('"model":"mlp"')
    # The presets for DeepMind Control's states, `dmc/*`, are not for its pixels.
    page.get_by_label("Environment").first.fill("dmc/walker-walk-v0")
    expect(page.locator("#preset-note")).to_have_text("tuned for dmc/walker-walk-v0")
    page.get_by_label("Environment").first.fill("dmc/walker-walk-pixels-v0")
    expect(page.locator("[name=model]")).to_have_value("impala")
    page.locator("[name=model]").select_option("mlp")
    expect(page.locator("#preset-note")).to_have_text("ppo's defaults")
    for query, model in [("env=ALE/Pong-v5", "impala"), ("env=ALE/Pong-v5&model=gru", "gru")]:
        page.goto(f"{viewer.url}/submit?{query}", wait_until="networkidle")
        expect(page.locator("[name=model]")).to_have_value(model)


def test_a_tuning_needs_no_space_and_the_form_says_what_it_may_cost(empty_server, page):
    page.goto(f"{empty_server.url}/submit")
    page.locator("[name='sweep.method']").select_option("tpe")
    expect(page.locator("#outline")).to_contain_text("30 trials on 1 seed")
    expect(page.locator("#outline")).to_contain_text("the best 3 against the preset: 20 to 60 runs more")
    expect(page.locator("#curl")).not_to_contain_text("space")
    batch = page.locator("[name='sweep.batch']")
    batch.fill("1")
    page.get_by_role("button", name="Submit").click()
    expect(batch).to_have_attribute("aria-invalid", "true")
    batch.fill("3")
    page.get_by_role("button", name="Show and edit it").click()
    expect(page.locator("#space .dimension")).to_have_count(9)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("[data-key=plan]")).to_contain_text("42 to 90 runs of 100,000 steps")

    [sweep] = empty_server.client.sweeps()
    command = ("tune", "--env=CartPole-v1", "--algorithm=ppo", "--dry-run", "--url", empty_server.url)
    assert sweep["spec"]["space"] == cli_json(*command)[0]["space"]
    assert len(empty_server.client.runs()) == 10
