"""The values of a test's episodes, as the first release that kept them stored them."""

import shutil
from pathlib import Path

import pytest

from rlboard.rundir.checkpoints import Checkpoint
from rlboard.rundir.episodes import EPISODES, read_episodes

SHA256 = "fcc8c0318486c7206ba3bf596b12fa1823672083aac8ae122aa32b081a9f4055"


def test_stored_episodes_open_for_their_own_weights(tmp_path):
    shutil.copytree(Path(__file__).with_name("episodes1"), tmp_path / EPISODES)
    episodes = read_episodes(tmp_path, "test", Checkpoint(300, 1, SHA256, test_return=-5.8))
    assert [(episode.options["start"], episode.length) for episode in episodes] == [
        (-2, 20),
        (-1, 20),
        (1, 20),
        (2, 20),
    ]
    assert sum(episode.score for episode in episodes) / 4 == pytest.approx(-5.8)
    assert sum(episode.measures["info/error"] for episode in episodes) / 4 == pytest.approx(0.29)
    assert read_episodes(tmp_path, "test", Checkpoint(300, 1, "0" * 64, test_return=-5.8)) is None
