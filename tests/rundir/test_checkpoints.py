import pytest

from rlboard.rundir.atomic import replacing
from rlboard.rundir.checkpoints import CheckpointStore, read_index


def test_the_top_three_and_the_latest_are_kept(tmp_path):
    store = CheckpointStore(tmp_path)
    for step, score in enumerate([5, 9, 1, 9, 7, 8, 2], 1):
        store.save(step, b"weights %d" % step, score)
    index = read_index(tmp_path)
    assert (index.best, index.latest) == (4, 7)
    assert [each.step for each in index.checkpoints] == [2, 4, 6, 7]
    files = {path.stem: path.read_bytes() for path in (tmp_path / "checkpoints").glob("*.safetensors")}
    assert files.keys() == {"best", "latest", "step-2", "step-4", "step-6", "step-7"}
    assert (files["best"], files["latest"]) == (b"weights 4", b"weights 7")
    assert len(list((tmp_path / "checkpoints").iterdir())) == 7


def test_without_scores_the_latest_is_best(tmp_path):
    store = CheckpointStore(tmp_path)
    store.save(1, b"a")
    store.save(2, b"b")
    index = read_index(tmp_path)
    assert (index.best, index.latest, len(index.checkpoints)) == (2, 2, 1)


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")

    def write_half():
        with replacing(tmp_path / "file") as aside:
            aside.write_text("ne")
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_cut_loss_ranks_below_whole_returns_and_a_cut_gain_competes(tmp_path):
    store = CheckpointStore(tmp_path)
    store.save(1, b"stuck", cut_return=-10_000)
    store.save(2, b"slow", eval_return=-12_000)
    assert [each.step for each in store.finalists()] == [2, 1]
    store.save(3, b"survives", cut_return=10_000)
    store.save(4, b"falls", eval_return=500)
    assert [each.step for each in store.finalists()] == [3, 4, 2]
