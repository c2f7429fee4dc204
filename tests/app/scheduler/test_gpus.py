"""Slots and devices. No GPU is needed, and none is used."""

import json
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from harness import QUICK, Server
from rlboard import InvalidInput
from rlboard.app.db import jobs, offers
from rlboard.app.scheduler.gpus import choose_gpu, visible_devices, waits_for_gpu
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.resolve import resolve
from rlboard.spec.resources import Needs, Offer
from rlboard.spec.run import RunSpec
from rlboard.trainer import backends

TWO = Offer((8000, 24_000))
CUDA = Needs("cuda")


def places(*requests):
    taken = []
    for needs in requests:
        taken.append((choose_gpu(TWO, taken, needs), needs))
    return [place for place, _ in taken]


def test_runs_go_to_the_least_busy_gpu():
    assert places(CUDA, CUDA, CUDA, Needs("cpu"), CUDA) == [0, 1, 0, None, 1]
    assert places(Needs("cuda:0"), Needs("cuda:0"), CUDA, CUDA) == [0, 0, 1, 1]
    assert places(CUDA, Needs(), Needs(), CUDA) == [0, 1, 1, 1]


def test_a_run_waits_for_its_share_or_its_memory():
    whole, third = Needs("cuda", gpus=1), Needs("cuda", gpus=1 / 3)
    assert places(whole, third, third, third, third, CUDA) == [0, 1, 1, 1, None, None]
    assert places(*[Needs("cuda", gpu_memory_mb=10_000)] * 3) == [1, 1, None]


@pytest.mark.parametrize(
    ("offer", "needs", "field", "cause"),
    [
        (Offer(), CUDA, "device", "no GPU"),
        (TWO, Needs("cuda:2"), "device", "2 GPUs"),
        (TWO, Needs("cuda", gpu_memory_mb=30_000), "resources.gpu_memory_mb", "24,000 MB"),
        (TWO, Needs("cuda:0", gpu_memory_mb=9000), "resources.gpu_memory_mb", "8,000 MB"),
        (Offer(is_cluster=True), Needs("cuda:0"), "device", "Ray chooses"),
    ],
)
def test_what_no_device_can_meet(offer, needs, field, cause):
    assert offer.why_not(needs)[0] == field
    assert cause in offer.why_not(needs)[1]


def test_a_request_is_refused_only_if_no_supervisor_can_meet_it(database):
    with database.begin() as connection:
        assert offers.why_not(connection, CUDA) is None
        offers.announce(connection, "small", Offer())
        assert offers.why_not(connection, CUDA)[0] == "device"
        offers.announce(connection, "large", TWO)
        assert offers.why_not(connection, CUDA) is None
        jobs.enqueue(connection, {"a": CUDA, "b": CUDA, "c": Needs()})
        claims = [jobs.claim(connection, lambda needs: not needs.wants_gpu) for _ in range(2)]
        assert (claims[0].run_id, claims[1], jobs.claim(connection).run_id) == ("c", None, "a")


def test_resources_are_resolved():
    def needs(**spec):
        return resolve(RunSpec.parse({"env": "CartPole-v1", "algorithm": "dqn", **spec}), inspect_here)[
            0
        ].needs

    assert needs() == Needs(memory_mb=750)
    assert needs(resources={"gpus": 0.5, "memory_mb": 90}) == Needs("cuda", 1, 90, 0.5, expected_gpu_mb=1000)
    assert needs(steps=10**7, params={"buffer_size": 10**7}).memory_mb > 10**7 * 13 * 4 / 1e6 + 500
    with pytest.raises(InvalidInput, match=r"resources\.gpus: would not be used"):
        needs(device="cpu", resources={"gpus": 1})


@pytest.mark.slow
def test_the_service_refuses_a_gpu_that_it_lacks(service):
    [run] = service.client.wait(service.client.submit(QUICK))
    assert run["node"] == socket.gethostname()
    with pytest.raises(InvalidInput, match=r"device: cuda:99 was asked for, but torch finds"):
        service.client.submit(QUICK, device="cuda:99")


@pytest.mark.slow
def test_a_run_that_an_earlier_release_queued_for_a_missing_gpu_fails_with_the_cause(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "formats" / "v1", tmp_path, dirs_exist_ok=True)
    run = "ppo-cartpole-v1-s0-ceab66f4"
    config = tmp_path / "runs" / run / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"device": "cuda:99"}))
    with Server(tmp_path, "--workers=1") as server:
        assert "where the runs train" in server.until(run, state="failed")["error"]


def test_a_worker_trains_on_the_gpu_that_it_was_given(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(backends, "assigned_gpu", 1)
    chosen = [
        backends.choose_device(*each) for each in (("cuda", 1), ("auto", 10**7), ("auto", 1), ("cuda:1", 1))
    ]
    assert list(map(str, chosen)) == ["cuda:0", "cuda:0", "cpu", "cuda:0"]
    assert list(map(backends.device_name, chosen)) == ["cuda:1", "cuda:1", "cpu", "cuda:1"]


def test_a_worker_sees_only_its_own_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert [visible_devices(TWO, gpu) for gpu in places(CUDA, CUDA, Needs("cpu"))] == ["0", "1", ""]
    assert visible_devices(Offer(), None) is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-8f6a")
    assert [visible_devices(TWO, gpu) for gpu in (0, 1)] == ["3", "GPU-8f6a"]


def test_pixel_seeds_wait_for_memory_by_default():
    params = {"channels": [16, 32, 32], "n_envs": 64, "n_steps": 256, "batch_size": 2048}
    spec = RunSpec.parse(
        {"env": "rlboard/Harvest-v0", "algorithm": "ppo", "model": "impala", "params": params}
    )
    image = {"shape": [64, 64, 3]}

    def as_procgen(env, seconds):
        facts = inspect_here(env)
        return replace(facts, observation_space=facts.observation_space | image)

    pixels, small = resolve(spec, as_procgen)[0].needs, Needs()
    assert 5000 <= pixels.expected_gpu_mb <= 8000
    assert places(*[pixels] * 5, small) == [0, 1, 1, 1, None, 0]
    assert [waits_for_gpu(*each) for each in ((TWO, pixels), (TWO, small), (Offer(), pixels))] == [
        True,
        False,
        False,
    ]


def test_a_run_that_no_gpu_seems_to_hold_gets_the_largest_to_itself():
    huge = Needs("cuda", expected_gpu_mb=50_000)
    assert TWO.why_not(huge) is None
    assert places(huge, huge, Needs("cuda", expected_gpu_mb=1000)) == [1, None, 0]
