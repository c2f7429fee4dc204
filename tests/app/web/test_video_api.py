import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from PIL import Image

from harness import ROOT, ServerProcess, is_alive, wait_until, write_run
from made_weights import run_with_weights
from rlboard import TooBusy, WrongState
from rlboard.app.services.playback import videos
from rlboard.app.services.playback.videos import VideoService

DRAWN_ENVS = str(ROOT / "tests" / "support" / "drawn_envs.py")


def request(service, run):
    weights = service.open_weights(run)
    with weights.file:
        return service.request(weights)


def test_a_video_is_shared_cached_and_bounded(index, tmp_path):
    run_with_weights(tmp_path / "runs" / "a", "Counter-v0")
    shutil.copytree(tmp_path / "runs" / "a", tmp_path / "runs" / "copy")
    (folder := tmp_path / "cache" / "videos").mkdir()
    for age, name in enumerate(("newer.gif", "older.gif"), 1):
        (folder / name).write_bytes(bytes(600_000))
        os.utime(folder / name, (1e9 / age, 1e9 / age))
    index.scan()
    with closing(VideoService(index, folder, [DRAWN_ENVS], max_bytes=1_000_000)) as service:
        first, second = request(service, "a"), request(service, "copy")
        assert first is second
        # As a run that is training prunes its checkpoints.
        shutil.rmtree(tmp_path / "runs" / "a" / "checkpoints")
        assert Image.open(io.BytesIO(first.result())).n_frames == 11
    [made] = {path.name for path in folder.iterdir()} - {"newer.gif"}
    assert (folder / "newer.gif").exists()
    # This one lacks the environment, so it could not have made the video itself.
    with closing(VideoService(index, folder)) as restarted:
        assert request(restarted, "copy").result(0) == (folder / made).read_bytes() == first.result()


@pytest.mark.slow
def test_a_crash_is_named_and_remembered(index, tmp_path):
    run_with_weights(tmp_path / "runs" / "a", "Counter-v0", kwargs={"fault": "killed"})
    index.scan()
    with closing(VideoService(index, tmp_path / "videos", [DRAWN_ENVS])) as service:
        with pytest.raises(WrongState, match=r"crashed its process \(Killed\).*last words"):
            request(service, "a").result()
        with pytest.raises(WrongState, match="last words"):
            request(service, "a")
    assert not (tmp_path / "videos").exists()


def test_time_and_the_queue_are_limited_and_failures_are_forgotten(index, tmp_path, monkeypatch):
    for step, name in enumerate("ab"):
        run_with_weights(tmp_path / "runs" / name, "Counter-v0", kwargs={"fault": "hang"}, step=step)
    index.scan()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(videos, "MAX_WAITING", 0)
    monkeypatch.setattr(videos, "FAILURE_SECONDS", 0)
    with closing(VideoService(index, tmp_path / "videos", [DRAWN_ENVS], time_limit=0.01)) as service:
        for _ in range(2):
            assert "took more than 0.01 s" in str(request(service, "a").exception())
    with closing(VideoService(index, tmp_path / "videos", [DRAWN_ENVS])) as service:
        waiting = request(service, "a")
        with pytest.raises(TooBusy, match="too many"):
            request(service, "b")
    assert "shutting down" in str(waiting.exception(0))


def test_runs_that_can_have_no_video(service):
    write_run(service.data / "runs" / "video-foreign", [1], env="Video-v0")
    write_run(service.data / "runs" / "video-empty", [1], env="Video-v0", format_version=1, versions={})
    for run, status, says in (
        ("video-foreign", 409, "did not train it"),
        ("video-empty", 404, "no checkpoints"),
        ("video-missing", 404, "video-missing"),
    ):
        response = service.api.get(f"/runs/{run}/video")
        assert (response.status_code, says in response.json()["detail"]) == (status, True)
        shutil.rmtree(service.data / "runs" / run, ignore_errors=True)


@pytest.mark.slow
def test_the_worker_is_humble_holds_up_nothing_and_ends_with_a_killed_server(tmp_path):
    run_with_weights(tmp_path / "runs" / "a", "Counter-v0", kwargs={"fault": "hang"})
    options, token = ("--workers=0", "--import", DRAWN_ENVS), "a-long-and-secret-token"
    # More of them than the server has threads for requests.
    with (
        ServerProcess(tmp_path, *options, cwd=tmp_path, RLBOARD_TOKEN=token) as server,
        ThreadPoolExecutor(50) as pool,
    ):
        try:
            waiting = [pool.submit(server.api.get, "/runs/a/video") for _ in range(50)]
            wait_until((tmp_path / "facts.json").exists)
            facts = json.loads((tmp_path / "facts.json").read_text())
            [worker] = [each for each in server.family() if "video_process" in " ".join(each.cmdline())]
            assert (worker.pid, facts["nice"] > 10) == (facts["pid"], True)
            assert token not in str(facts)
            assert facts["environment"]["SDL_VIDEODRIVER"] == "dummy"
            assert server.get("/runs/a")["id"] == "a"
            assert not any(each.done() for each in waiting)
            assert not any(
                "libtorch" in each.path for each in psutil.Process(server.process.pid).memory_maps()
            )
        finally:
            server.process.kill()
            server.process.wait()
        wait_until(lambda: not is_alive(worker))
