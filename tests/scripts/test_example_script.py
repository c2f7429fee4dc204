"""The example in CleanRL's style, which knows nothing of rlboard, goes through a sweep and a study."""

import json
import sys

import pytest

from harness import ROOT, Server
from in_process import run_command

pytestmark = pytest.mark.slow

BASE = {"env": "CliffWalking-v1", "algorithm": "qlearn", "steps": 5000}


@pytest.fixture
def declared(tmp_path):
    """The example's own table, with this Python in place of the one on the PATH."""
    example = ROOT / "examples" / "script"
    text = (example / "scripts.toml").read_text().replace('"python"', json.dumps(sys.executable))
    (tmp_path / "scripts.toml").write_text(text)
    (tmp_path / "qlearn.py").symlink_to(example / "qlearn.py")
    return tmp_path / "scripts.toml"


def test_a_sweep_and_a_study_of_its_rows_reach_a_verdict(declared, tmp_path):
    with Server(tmp_path / "data", "--workers=2", "--scripts", declared) as server:
        client, base = server.client, BASE | {"params": {"epsilon": 0.3}}
        sweep = client.wait_sweep(
            client.submit_sweep(method="grid", base=base, space={"anneal": [True, False]})
        )
        annealed, constant = (client.run(run) for run in sweep["runs"])
        # The shortest way round the cliff has 13 steps. Random actions beside it cost 100 for each fall.
        assert -13 >= annealed["scores"]["final"] > -60 > constant["scores"]["final"]
        assert "trained for 5000 steps" in server.api.get(f"/runs/{annealed['id']}/logs").text

        variants = {"annealed": {"group": annealed["group"]}, "constant": {"group": constant["group"]}}
        study = client.wait_study(client.submit_study(variants=variants, seeds=3))
        assert study["verdicts"][BASE["env"]]["winner"] == "annealed", study["verdicts"]
        assert study["results"][BASE["env"]]["metric"] == "train_return"


def test_it_trains_with_no_server(declared, tmp_path):
    options = ["--env=Taxi-v4", "--algorithm=qlearn", "--steps=400", "--set=gamma=0.5", "--format=json"]
    done = run_command(["train", *options], tmp_path, {"RLBOARD_SCRIPTS": str(declared)})
    [run] = json.loads(done.stdout)
    assert (run["state"], run["params"]["gamma"], run["metric"]) == ("finished", 0.5, "train_return")
    assert "trained for 400 steps" in done.stderr
