"""Compiling only what is needed, once, and what a run does meanwhile."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from harness import ENVIRONMENT, ServerProcess, wait_until
from rlboard.trainer import compile_wait, liveness
from rlboard.trainer.kernels import cache, dense, optimizers, sources, values
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.timings import Timings


def test_the_wait_is_announced_keeps_the_heartbeat_and_is_in_no_phase(monkeypatch):
    now, told, timings = [0.0], [], Timings()
    monkeypatch.setattr(compile_wait, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr(compile_wait, "_seconds_waited", 0.0)

    def compile_kernel():
        beats = liveness.cells[0]
        wait_until(lambda: liveness.cells[0] > beats)
        compile_wait.wait_for(lambda: now.insert(0, 30.0))

    with compile_wait.announcing(lambda *news: told.append(news)), timings.timing("evaluation"):
        compile_wait.wait_for(compile_kernel)
        now[0] += 2
    assert (told, timings.seconds["evaluation"]) == ([(True, 0), (False, 30)], 2)


def test_a_stop_ends_the_wait_and_is_not_taken_for_a_failure_of_numba():
    done = threading.Event()

    def compile_or_do_without():
        try:
            compile_wait.wait_for(lambda: done.wait(60))
        except Exception:
            pytest.fail("it went on without numba")

    with pytest.raises(Stopped), compile_wait.interruptible(lambda: True, Stopped):
        compile_or_do_without()
    done.set()
    with pytest.raises(ZeroDivisionError):
        compile_wait.wait_for(lambda: 1 / 0)


def test_a_digest_covers_what_a_file_imports_through_other_kernels_and_nothing_else(monkeypatch):
    def digests(edited):
        text = sources._text
        with monkeypatch.context() as patch:
            patch.setattr(sources, "_text", lambda path: text(path) + b"\n" * (path.name == edited))
            modules = (dense, optimizers, values)
            return np.array([sources.source_digest.__wrapped__(Path(each.__file__)) for each in modules])

    before = digests(None)
    assert (digests("tiles.py") != before)[:2].tolist() == [True, False]
    assert (digests("compiling.py") != before).all()
    assert (digests("ppo.py") == before).all()


def test_a_killed_compiler_frees_its_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    code = "import fcntl, sys; fcntl.flock(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(); input()"
    command, entered = [sys.executable, "-uSc", code, tmp_path / "kernel.lock"], threading.Event()

    def compile_kernel():
        with cache.compiling_alone("kernel"):
            entered.set()

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as other:
        other.stdout.readline()
        threading.Thread(target=compile_kernel).start()
        assert not entered.wait(0.1)
        other.kill()
    assert entered.wait(60)


@pytest.mark.slow
def test_a_run_that_compiles_says_so_can_be_paused_and_leaves_its_kernels_to_the_next(tmp_path):
    kernels, missing = tmp_path / "cache" / "rlboard", optimizers.rms_prop_step
    kernels.mkdir(parents=True)
    for stored in cache.cache_folder().glob("*.nbc"):
        if stored.stem != missing.cache_name:
            (kernels / stored.name).symlink_to(stored)
    spec = {"env": "CartPole-v1", "algorithm": "a2c", "steps": 80}
    options = "--workers=1", "--hang-seconds=2"
    with ServerProcess(tmp_path / "data", *options, NUMBA_CACHE_DIR=str(kernels.parent)) as server:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cache, "cache_folder", lambda: kernels)
            # As if another worker were compiling it.
            with cache.compiling_alone(missing.cache_name):
                [run] = server.client.submit(spec)
                server.until(run, compiling=True)
                for page in ("/", "/runs", f"/runs/{run['id']}"):
                    wait_until(lambda page=page: "compiling" in server.api.get(server.url + page).text)
                server.client.pause(run)
                server.until(run, state="paused", compiling=False)
        first = server.client.wait(server.client.resume(run))
        [second] = server.client.wait(server.client.submit(spec, seeds=[1]))
        # The fork server has now loaded it, so a third run needs no file.
        (kernels / f"{missing.cache_name}.nbc").unlink()
        [third] = server.client.wait(server.client.submit(spec, seeds=[2]))
    assert (first["state"], first["backend"], first["warnings"]) == ("finished", "numba", [])
    assert [each["compile_seconds"] > 0 for each in (first, second, third)] == [True, False, False]
