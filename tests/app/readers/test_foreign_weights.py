"""Serving the checkpoint files of another tool's run."""

from foreign import write_files
from harness import Server, wait_until


def test_the_file_named_best_is_served_among_hundreds_and_every_file_can_be_fetched(tmp_path):
    files = {f"model_{step}.pt": str(step) for step in range(2000, 2501)} | {"best_model_1000.pt": "best"}
    write_files(tmp_path / "logs/a", files | {"log.csv": "step,reward\n1,2\n"})
    with Server(tmp_path / "data", "--workers=0", f"--watch={tmp_path / 'logs'}") as server:
        [run] = wait_until(server.client.runs)
        route = f"/runs/{run['id']}/checkpoints"
        served = [server.api.get(f"{route}/{which}").text for which in ("best", "latest", "model_2000.pt")]
        assert served == ["best", "2500", "2000"]
        assert len(server.get(route)["checkpoints"]) == 502
        page = server.api.get(f"{server.url}/runs/{run['id']}").text
        assert "best_model_1000.pt" in page
        assert "the last 500 of 502 files" in page
