"""Pasting an entry of the RL Baselines3 Zoo into the submit form."""

from playwright.sync_api import expect

ENTRY = """Pendulum-v0:
  n_timesteps: !!float 2e4
  learning_rate: lin_0.001
  frame_stack: 2
  policy_kwargs: "dict(net_arch=[32], activation_fn=nn.ReLU)"
  callback: <b>mine</b>
"""


def test_a_pasted_entry_fills_the_form_and_what_it_lacks_is_listed(page, viewer):
    page.goto(f"{viewer.url}/submit?params.gamma=0.5")
    page.get_by_text("Paste an entry").click()
    page.fill("#zoo-text", "gamma: [")
    page.click("#zoo-fill")
    expect(page.locator("#zoo-result")).to_contain_text("The form was not changed: the text cannot be read")

    page.fill("#zoo-text", ENTRY)
    page.click("#zoo-fill")
    expect(page.locator("#zoo-result .notice li")).to_have_text(
        ["callback: callbacks are code, which is never run; got '<b>mine</b>'"]
    )
    expect(page.locator("#zoo-reminder")).to_have_text("Not honoured from the Zoo's entry: callback.")
    page.fill("[name=seeds]", "0")
    with page.expect_request("**/api/v1/runs") as sent:
        page.get_by_role("button", name="Submit").click()
    schedule = {"learning_rate": 0.001, "learning_rate_schedule": "linear"}
    assert sent.value.post_data_json == {
        "env": "Pendulum-v1",
        "algorithm": "ppo",
        "seeds": [0],
        "steps": 20_000,
        "preset": False,
        "params": schedule | {"net_arch": [32], "activation": "relu"},
        "wrappers": [{"name": "FrameStackObservation", "kwargs": {"stack_size": 2, "padding_type": "zero"}}],
    }
    page.wait_for_url("**/runs/*")
