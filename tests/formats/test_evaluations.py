"""An evaluation's folder, as the first release that had them stored it."""

import json
import shutil
from pathlib import Path

import pytest

from made_runs import make_run
from rlboard.rundir.evaluations import read_played

SHA256 = "adf4bcff2a7c96a7283d95cc08a50d15a9a73c9e4a9cd367e86bd2a805fb1447"


def test_a_stored_evaluation_opens(index, tmp_path):
    folder = make_run(tmp_path / "runs", 1, run_id="scored", steps=6000, validation=1)
    listed = json.loads((folder / "checkpoints" / "index.json").read_text())
    listed["checkpoints"][0]["sha256"] = SHA256
    (folder / "checkpoints" / "index.json").write_text(json.dumps(listed))
    shutil.copytree(Path(__file__).with_name("evaluation1"), folder, dirs_exist_ok=True)
    index.scan()
    [run] = index.runs()
    [score] = run.evaluations
    assert (score.name, score.state) == ("spring", "finished")
    assert score.task.env_kwargs == {"weather": "mild.csv", "fuel_price": 1}
    assert score.scores == {"spring/return": pytest.approx(-282, abs=0.1), "spring/info/fuel": 0}
    assert "spring/return" in run.keys
    returns = [episode.score for episode in read_played(folder / score.folder)]
    assert sum(returns) / 5 == pytest.approx(score.scores["spring/return"])
