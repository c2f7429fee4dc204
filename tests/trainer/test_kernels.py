"""Single kernels, their cache, and hosts that cannot run them."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from harness import ENVIRONMENT, ROOT, ServerProcess, cli, cli_json, train_here
from rlboard.rundir.status import read_status
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.kernels import buffers, dense, optimizers, values
from rlboard.trainer.kernels.compiling import bind


def test_tanh_is_within_rounding_and_keeps_what_is_not_a_number():
    x = np.float32([*np.linspace(-12, 12, 20_001), 1e-20, np.inf, -np.inf, np.nan])[:, np.newaxis]
    one_to_one, y = np.float32([1, 0, 1, 0]), zeros(*x.shape)
    dense.forward(one_to_one, np.array([1, 1, 1]), True, x, zeros(len(x)), y, len(x))
    np.testing.assert_allclose(y, np.tanh(x.astype(float)), rtol=1e-6)
    assert set(y[np.abs(x) > 9]) == {-1, 1}
    assert np.nanmax(np.abs(y)) <= 1 + 2e-7


def test_a_gradient_is_clipped_and_one_that_is_not_finite_changes_nothing():
    weights, gradient, mean, square = np.float32([[1, 1], [3, -4], [0, 0], [0, 0]])
    steps = zeros(1)
    step = bind(optimizers.adam_step, weights, gradient, mean, square, steps, 0.5, 0.75, 0.0, 2.5)
    # Clipped to (1.5, -2). The mean is half of that, and so is the root of the square.
    assert step(0.1, 1.0) == 5
    assert [*mean, *square, *weights] == pytest.approx([0.75, -1, 0.5625, 1, 0.9, 1.1], rel=1e-5)
    assert step(0.1, np.nan) == 5
    gradient[0] = np.inf
    assert step(0.1, 1.0) == np.inf
    assert [*mean, *weights, *steps] == pytest.approx([0.75, -1, 0.9, 1.1, 1], rel=1e-5)


def test_picks_are_uniform_and_new_for_each_update_and_seed():
    picks = np.zeros((3, 70_000), np.int64)
    for row, (seed, update) in zip(picks, [(1, 0), (1, 1), (2, 0)], strict=True):
        buffers.sample_indices(row, seed, update, 7)
        assert np.bincount(row) == pytest.approx([10_000] * 7, abs=400)
    assert np.corrcoef(picks) == pytest.approx(np.eye(3), abs=0.02)


def test_the_greedy_action_is_numpys_also_among_ties_and_what_is_not_a_number():
    outputs = np.float32([[1, 3, 2], [2, 2, 1], [-np.inf] * 3, [0, 1, np.inf], [9, np.nan, np.nan]])
    values.epsilon_greedy(outputs, np.ones(5), actions := np.zeros(5, np.int64), 0.0)
    assert actions.tolist() == outputs.argmax(axis=1).tolist()


def test_an_array_of_another_kind_is_refused_before_a_kernel_reads_it():
    for wrong in (np.zeros(4), zeros(8)[::2]):
        with pytest.raises(TypeError, match="argument 1"):
            bind(optimizers.polyak_update, zeros(4), wrong)


@pytest.mark.slow
def test_a_read_only_installation_compiles_once_and_again_if_its_cache_is_damaged_or_stale(tmp_path):
    package, cache = tmp_path / "site" / "rlboard", tmp_path / "cache"
    shutil.copytree(ROOT / "src" / "rlboard", package, ignore=shutil.ignore_patterns("__pycache__", "app"))
    # Permissions would not stop root, but a file in the folder's place does.
    (package / "trainer" / "kernels" / "__pycache__").touch()
    code = "import gc; gc.disable(); from rlboard.trainer.kernels.optimizers import polyak_update as k"
    code += "; k.ready(); print(int(k.was_compiled_here)); gc.freeze()"

    def compiles(cache=cache, **more):
        places = {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
        done = subprocess.run(
            [sys.executable, "-c", code], env=places | more, capture_output=True, text=True, check=True
        )
        return int(done.stdout), "NUMBA_CACHE_DIR" in done.stderr

    assert [compiles(), compiles()] == [(1, False), (0, False)]
    for path in cache.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:50])
    assert [compiles(), compiles()] == [(1, False), (0, False)]
    for edited, expected in (("algorithms/ppo.py", 0), ("kernels/dense.py", 0), ("kernels/compiling.py", 1)):
        with (package / "trainer" / edited).open("a") as file:
            file.write("# A later release.\n")
        assert compiles() == (expected, False)
    assert compiles(cache=package / "py.typed") == (1, True)
    as_workers = [compiles(package / "py.typed", _RLBOARD_SCRATCH=str(tmp_path)) for _ in range(2)]
    assert as_workers == [(1, True), (0, True)]


@pytest.mark.slow
def test_without_numba_a_run_takes_torch_and_says_why(tmp_path):
    train = ["train", "--env=CartPole-v1", "--algorithm=a2c", "--steps=40", f"--data={tmp_path}"]
    [run] = cli_json(*train, NUMBA_DISABLE_JIT="1")
    assert (run["state"], run["backend"]) == ("finished", "torch")
    assert "NUMBA_DISABLE_JIT" in run["warnings"][0]
    assert "numba was asked for" in cli(*train, "--set=backend=numba", NUMBA_DISABLE_JIT="1").stderr


@pytest.mark.slow
def test_a_host_that_forbids_compiled_code_still_starts_workers(tmp_path):
    (tmp_path / "numba.py").write_text("raise PermissionError('no executable memory')")
    with ServerProcess(tmp_path / "data", "--workers=1", PYTHONPATH=str(tmp_path)) as server:
        [run] = server.client.wait(server.client.submit(env="CartPole-v1", algorithm="a2c", steps=40))
    assert (run["state"], run["backend"]) == ("finished", "torch")
    assert "no executable memory" in run["warnings"][0]


@pytest.mark.slow
def test_a_worker_keeps_every_library_to_one_thread(tmp_path):
    (tmp_path / "spy.py").write_text(
        "import threadpoolctl, torch\n"
        "counts = {each['num_threads'] for each in threadpoolctl.threadpool_info()}\n"
        "counts.add(torch.get_num_threads())\n"
        "assert counts == {1}, counts\n"
    )
    code = "import sys, pathlib, rlboard.trainer.worker as w; w.work(pathlib.Path(sys.argv[1]), ['spy.py'])"
    folder = train_here(tmp_path, {"env": "CartPole-v1", "algorithm": "a2c", "steps": 10})
    many = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "2")
    subprocess.run([sys.executable, "-c", code, folder], env=ENVIRONMENT | many, cwd=tmp_path, check=True)
    assert (read_status(folder).state, read_status(folder).error) == ("finished", None)


def test_rows_of_any_length_are_gathered_whole():
    for size in range(1, 40):
        column, batch = np.arange(5 * size, dtype=np.uint8).reshape(5, size), np.zeros((4, size), np.uint8)
        buffers.gather(column, np.array([4, 0, 2, 1]), batch, 3)
        assert batch.tolist() == [*column[[4, 0, 2]].tolist(), [0] * size]
