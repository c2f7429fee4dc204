"""Kernels are loaded only from where other users cannot write."""

import os
import shutil

import numba
import pytest

from rlboard.trainer.kernels import cache, calls


def test_a_file_that_others_could_have_written_is_not_loaded(tmp_path, monkeypatch):
    name, result = calls.multiply.cache_name, calls.multiply.ready()
    file = tmp_path / f"{name}.nbc"
    shutil.copy(cache.cache_folder() / file.name, file)
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)

    def loads(mode):
        file.chmod(mode)
        return cache.load(name, result.target_context) is not None

    assert [loads(mode) for mode in (0o644, 0o664, 0o646)] == [True, False, False]
    strangers = os.stat_result((0o100644, 0, 0, 1, 54321, 0, 0, 0, 0, 0))
    assert not cache._is_trusted(tmp_path, strangers)


def test_a_folder_that_anyone_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    folder = cache.cache_folder.__wrapped__()
    assert folder == tmp_path / "rlboard"
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users can write to"):
        assert cache.cache_folder.__wrapped__() != folder
