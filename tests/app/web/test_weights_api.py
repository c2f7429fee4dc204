import asyncio
import hashlib
import http.client
import threading
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

from harness import write_run
from rlboard import RlboardError
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.app.web.application import create_app
from rlboard.app.web.context import Context
from rlboard.output_files import save_weights
from rlboard.rundir.checkpoints import CheckpointStore, checkpoint_path


def saved_run(data, name, env, eval_return, validation=None, test=None, algorithm="ppo"):
    folder = write_run(
        data / "runs" / name, [eval_return], env=env, algorithm=algorithm, format_version=1, versions={}
    )
    store = CheckpointStore(folder)
    store.save(100, f"weights of {name}".encode(), eval_return)
    [best] = store.finalists()
    best.validation_return, best.test_return = validation, test
    store.save(200, b"later and worse", eval_return - 1)
    return store


def test_a_checkpoint_has_an_etag_and_ranges(viewer):
    saved_run(viewer.data, "a", "A", 5)
    listed = viewer.get("/runs/a/checkpoints")["checkpoints"]
    assert [(each["step"], each["best"], each["latest"]) for each in listed] == [
        (100, True, False),
        (200, False, True),
    ]
    contents = [viewer.api.get(f"/runs/a/checkpoints/{which}").content for which in ("best", "100", "latest")]
    assert contents == [b"weights of a", b"weights of a", b"later and worse"]

    etag = viewer.api.get("/runs/a/checkpoints/best").headers["etag"]
    assert etag == f'"{hashlib.sha256(b"weights of a").hexdigest()}"'
    assert viewer.api.get("/runs/a/checkpoints/best", headers={"If-None-Match": etag}).status_code == 304
    part = viewer.api.get("/runs/a/checkpoints/best", headers={"Range": "bytes=8-9", "If-Range": etag})
    assert (part.status_code, part.content) == (206, b"of")
    assert "it has best, latest, 100, 200" in viewer.api.get("/runs/a/checkpoints/7").json()["detail"]


def test_best_goes_by_validation_and_not_by_evaluation_or_test(viewer):
    saved_run(viewer.data, "lucky", "B", 90, validation=10, test=99)
    saved_run(viewer.data, "solid", "B", 20, validation=30, test=0)
    saved_run(viewer.data, "unvalidated", "B", 95, algorithm="dqn")
    for name in ("lucky", "solid", "unvalidated"):
        viewer.get(f"/runs/{name}")
    response = viewer.api.get("/best?env=B")
    assert (response.headers["x-run-id"], response.content) == ("solid", b"weights of solid")
    assert viewer.api.get("/best?env=B&algorithm=dqn").headers["x-run-id"] == "unvalidated"


def test_no_download_leaves_the_runs_folder(viewer, tmp_path):
    saved_run(viewer.data, "linked", "C", 5)
    (tmp_path / "private").write_text("private")
    folder = viewer.data / "runs" / "linked"
    for path in (checkpoint_path(folder, 100), folder / "worker.log"):
        path.unlink(missing_ok=True)
        path.symlink_to(tmp_path / "private")
    assert viewer.api.get("/runs/linked/checkpoints/best").status_code == 404
    assert "leaves the run's folder" in viewer.client.logs("linked")


def test_the_client_notices_damaged_weights(viewer, tmp_path):
    saved_run(viewer.data, "rotten", "D", 5)
    checkpoint_path(viewer.data / "runs" / "rotten", 100).write_bytes(b"weights of rott3n")
    with pytest.raises(RlboardError, match="damaged"):
        viewer.client.download("rotten", tmp_path / "w")
    assert not (tmp_path / "w").exists()
    with pytest.raises(RlboardError, match="damaged"):
        save_weights(tmp_path / "w", b"spoiled on the way", hashlib.sha256(b"sound").hexdigest())


def test_damaged_weights_are_refused_and_passed_over_for_the_best(viewer):
    for name, score in (("spoiled", 9), ("sound", 1)):
        saved_run(viewer.data, name, "F", score)
        viewer.get(f"/runs/{name}")
    checkpoint_path(viewer.data / "runs" / "spoiled", 100).write_bytes(b"")
    refusal = viewer.api.get("/runs/spoiled/checkpoints/best")
    assert refusal.status_code == 409
    assert "is damaged" in refusal.text
    assert "others are: 200" in refusal.text
    assert viewer.api.get("/best?env=F").content == b"weights of sound"


@pytest.mark.parametrize(
    "which",
    ["../../../rlboard.db", "..%2f..%2f..%2frlboard.db", "%2e%2e/config.json", "%2fetc%2fpasswd", "state"],
)
def test_no_name_of_a_checkpoint_is_a_path(viewer, which):
    if not (viewer.data / "runs" / "dots").exists():
        saved_run(viewer.data, "dots", "G", 5)
    # http.client sends a path as it is given.
    with closing(http.client.HTTPConnection(viewer.url.removeprefix("http://"))) as connection:
        for path in (
            f"/api/v1/runs/dots/checkpoints/{which}",
            f"/static/{which}",
            f"/api/v1/runs/{which}/logs",
        ):
            connection.request("GET", path)
            response = connection.getresponse()
            assert (response.status, b"detail" in response.read()) == (404, True)


def test_a_download_goes_into_a_folder_and_through_a_link(viewer, tmp_path):
    saved_run(viewer.data, "saved", "E", 5)
    assert viewer.client.download("saved", f"{tmp_path}/new/") == tmp_path / "new" / "best.safetensors"
    (tmp_path / "link").symlink_to("target")
    viewer.client.download("saved", tmp_path / "link")
    assert (tmp_path / "target").read_bytes() == b"weights of saved"


def test_a_download_survives_the_pruning_of_its_checkpoint(index, tmp_path):
    store = saved_run(tmp_path, "a", "A", 5)

    class Pruned(DownloadService):
        def open_weights(self, run_id, which):
            weights = super().open_weights(run_id, which)
            for step in (300, 400, 500):
                store.save(step, b"better", 9)
            return weights

    ready = threading.Event()
    transport = httpx.ASGITransport(
        create_app(Context(SimpleNamespace(index=index), None, Pruned(index), ready))
    )

    def get(path):
        return asyncio.run(httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1").get(path))

    assert get("/healthz").status_code == 503
    ready.set()
    assert get("/healthz").status_code == 200
    assert get("/api/v1/runs/a/checkpoints/best").content == b"weights of a"
    assert not checkpoint_path(tmp_path / "runs" / "a", 100).exists()
