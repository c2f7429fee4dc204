"""The best policy's GIF on a run's page."""

import io
import shutil

from PIL import Image
from playwright.sync_api import expect

from harness import QUICK, write_run
from made_weights import random_weights
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.status import record_end, record_waiting


def test_a_live_run_shows_it_on_a_click_and_an_ended_one_by_itself(service, page, request):
    # Written here and not trained, so that the best weights change only when the test says so.
    env, asked = "rlboard/GoNogo-v0", []
    folder = write_run(service.data / "runs" / "filmed", env=env, format_version=1, versions={})
    request.addfinalizer(lambda: shutil.rmtree(folder))
    record_waiting(folder, "paused")
    service.until("filmed", state="paused")
    path, card = "/runs/filmed/video", page.locator(".video")
    page.on("request", lambda each: each.url.endswith("/video") and asked.append(each))

    page.goto(f"{service.url}/runs/filmed")
    expect(card).to_contain_text("until the run has saved its first weights")
    CheckpointStore(folder).save(100, random_weights(env), 1.0)
    expect(card).to_contain_text("made when you ask")
    assert not asked
    card.get_by_role("button", name="Show video").click()
    expect(card).to_contain_text("being made")
    expect(card.locator("img")).to_be_visible()
    card.locator("img").evaluate("image => image.marked = true")
    record_end(folder, "cancelled")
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
    [run] = service.client.wait(service.client.submit(QUICK))
    page.goto(f"{service.url}/runs/{run['id']}")
    expect(page.locator(".video .notice")).to_contain_text("Toy-v0 cannot be drawn")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    assert service.api.get(f"/runs/{run['id']}/video").status_code == 409
