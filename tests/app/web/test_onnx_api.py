"""`format=onnx` and `format=sb3`, over HTTP and on the command line."""

import onnxruntime
import pytest

from harness import train_here, write_run
from in_process import run_command
from rlboard import Client, InvalidInput
from rlboard.output_files import weights_format
from rlboard.rundir.checkpoints import CheckpointStore


@pytest.mark.slow
def test_the_best_weights_and_a_checkpoint_come_as_onnx(viewer, tmp_path):
    evaluation = {"every": 10, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}
    run = train_here(
        viewer.data, {"env": "Taxi-v4", "algorithm": "a2c", "steps": 10, "evaluation": evaluation}
    ).name
    response = viewer.api.get(f"/runs/{run}/checkpoints/10?format=onnx")
    assert f'filename="{run}-step-10.onnx"' in response.headers["content-disposition"]
    inputs = onnxruntime.InferenceSession(response.content).get_inputs()
    assert [(each.name, each.shape[1]) for each in inputs] == [("observation", 500), ("action_mask", 6)]
    again = viewer.api.get(
        "/best?env=Taxi-v4&format=onnx", headers={"If-None-Match": response.headers["etag"]}
    )
    assert (again.status_code, again.headers["x-run-id"]) == (304, run)
    with Client(viewer.url) as client:
        path = client.download(env="Taxi-v4", path=tmp_path, format="onnx")
    assert (path.name, path.read_bytes()) == ("best.onnx", response.content)
    result = run_command(
        ["download", run, "--format", "onnx", "-o", "mine", "--data", str(viewer.data)], tmp_path, {}
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "mine").read_bytes() == response.content
    for page in ("/", f"/runs/{run}"):
        assert "format=onnx" in viewer.api.get(viewer.url + page).text, page
    assert "format=sb3" not in viewer.api.get(f"{viewer.url}/runs/{run}").text, "SB3 has no masked A2C"


@pytest.mark.slow
def test_the_best_weights_come_as_a_zip_of_sb3(viewer, tmp_path):
    from stable_baselines3 import A2C

    evaluation = {"every": 10, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}
    spec = {"env": "CartPole-v1", "algorithm": "a2c", "steps": 10, "evaluation": evaluation}
    run = train_here(viewer.data, spec | {"params": {"gamma": 0.5}}).name
    with Client(viewer.url) as client:
        path = client.download(run, tmp_path, format="sb3")
        assert client.download(env="CartPole-v1", path=tmp_path / "m.zip").read_bytes() == path.read_bytes()
    assert (path.name, A2C.load(path).gamma) == ("best.zip", 0.5)
    assert "format=sb3" in viewer.api.get(f"{viewer.url}/runs/{run}").text


def test_what_cannot_be_exported_is_refused(viewer):
    folder = write_run(viewer.data / "runs/theirs", [1], env="A", algorithm="ppo")
    CheckpointStore(folder).save(100, b"weights", 1)
    response = viewer.api.get("/runs/theirs/checkpoints/best?format=onnx")
    assert (response.status_code, "rlboard did not train" in response.text) == (409, True)
    assert viewer.api.get("/runs/theirs/checkpoints/best?format=zip").status_code == 422
    assert weights_format("policy.onnx", None) == "onnx"
    with pytest.raises(InvalidInput, match="format: is onnx, but the file is named"):
        weights_format("best.safetensors", "onnx")
