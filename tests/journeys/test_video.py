"""The best policy's GIF on a run's page."""

import io

from PIL import Image
from playwright.sync_api import expect

from harness import ENDLESS, QUICK

expect.set_options(timeout=60_000)


def test_a_live_run_shows_it_on_a_click_and_an_ended_one_by_itself(service, page):
    # Its one evaluation is asked for, so that the best weights stay the same.
    evaluation = QUICK["evaluation"] | {"every": 10**9}
    spec = ENDLESS | {"env": "rlboard/GoNogo-v0", "env_kwargs": {}, "evaluation": evaluation}
    run, asked = service.training(spec), []
    path, card = f"/runs/{run['id']}/video", page.locator(".video")
    page.on("request", lambda request: request.url.endswith("/video") and asked.append(request))
    try:
        page.goto(f"{service.url}/runs/{run['id']}")
        expect(card).to_contain_text("until the run has saved its first weights")
        service.client.evaluate(run)
        expect(card).to_contain_text("made when you ask")
        service.client.pause(run)
        expect(page.locator("h1 .state")).to_have_text("paused")
        assert not asked
        card.get_by_role("button", name="Show video").click()
        expect(card).to_contain_text("being made")
        expect(card.locator("img")).to_be_visible()
        card.locator("img").evaluate("image => image.marked = true")
    finally:
        service.client.cancel(run)
    expect(page.locator("h1 .state")).to_have_text("cancelled")
    assert card.locator("img").evaluate("image => image.marked && image.naturalWidth") == 480
    assert len(asked) == 1

    response = service.api.get(path)
    assert response.headers["Content-Type"] == "image/gif"
    assert Image.open(io.BytesIO(response.content)).n_frames > 10
    assert service.api.get(path, headers={"If-None-Match": response.headers["ETag"]}).status_code == 304

    page.emulate_media(reduced_motion="reduce")
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    expect(card.locator("canvas")).to_be_visible()
    expect(card.locator("img")).to_have_count(0)
    card.get_by_role("button", name="Play").click()
    assert 300 < card.locator("img").bounding_box()["width"] < 390


def test_the_page_says_why_there_is_none(service, page):
    [run] = service.client.submit(QUICK)
    page.goto(f"{service.url}/runs/{run['id']}")
    expect(page.locator(".video .notice")).to_contain_text("Toy-v0 cannot be drawn")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    assert service.api.get(f"/runs/{run['id']}/video").status_code == 409
