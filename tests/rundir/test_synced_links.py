"""The links `best.safetensors` and `latest.safetensors`, which cost no sync of their own."""

from pathlib import Path

from rlboard.rundir import atomic
from rlboard.rundir.checkpoints import CheckpointStore


def test_a_save_syncs_the_weights_and_then_the_index_and_nothing_else(tmp_path, monkeypatch):
    synced, store = [], CheckpointStore(tmp_path)
    monkeypatch.setattr(atomic, "sync", lambda path: synced.append(path.name.split(".")[1]))
    store.save(1, b"good", eval_return=2.0)
    store.save(2, b"worse", eval_return=1.0)
    store.save(1, b"again", eval_return=3.0)
    assert synced == ["step-1", "index", "step-2", "index", "step-1", "index"]
    assert (tmp_path / "checkpoints/best.safetensors").read_bytes() == b"again"
    assert not list(tmp_path.glob("checkpoints/.*"))


def test_where_links_fail_a_synced_copy_takes_their_place(tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    synced, source = [], tmp_path / "source"
    source.write_bytes(b"weights")
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    monkeypatch.setattr(atomic, "sync", lambda path: synced.append(path.read_bytes()))
    atomic.link_synced(source, tmp_path / "best")
    assert synced == [(tmp_path / "best").read_bytes()] == [b"weights"]
