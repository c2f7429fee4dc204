"""`script1` has a queued script's run that logged a CSV file, and a run that was sent with `url`."""

import shutil
from contextlib import closing
from pathlib import Path

from rlboard.app.services.workspace import Workspace
from rlboard.app.web.pages.run_metrics import split_metrics
from rlboard.rundir.layout import DataFolder


def test_both_open_as_they_did(tmp_path):
    data = shutil.copytree(Path(__file__).with_name("script1"), tmp_path / "data")
    with closing(Workspace(DataFolder(data))) as workspace:
        workspace.index.scan()
        script, sent = sorted(workspace.index.runs(), key=lambda run: run.id)
        assert (script.source, script.params, script.steps) == ("script", {"lr": 0.1}, None)
        assert (script.state, script.scores["final"], len(script.warnings)) == ("finished", 0.8, 2)
        # The return has one chart, although it is stored under the script's name for it too.
        assert script.keys == ["episode_reward", "train_return"]
        assert split_metrics(workspace.index, script).charted == ["train_return"]
        assert (sent.source, sent.state, sent.scores["final"]) == ("start_run", "finished", 2)
        assert sent.best.step == 1
