"""One seed for a run, and a separate stream from it for each use."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch

_BLOCK = 2**28


class Stream(IntEnum):
    TRAINING = 1
    EVALUATION = 2
    VALIDATION = 3
    TEST = 4
    NETWORKS = 5
    LEARNING = 6


def stream_seed(seed: int, stream: Stream) -> int:
    """The first of a range of seeds that no other stream shares.

    Each stream has a block of its own below 2**31, which every simulator accepts. Block 0 is left for
    the small seeds that people pick, so their episodes are new to the policy too.
    """
    offset = int(np.random.SeedSequence([seed, stream]).generate_state(1)[0]) % (_BLOCK // 2)
    return stream * _BLOCK + offset


def resumed_seed(seed: int, step: int) -> int:
    """For training episodes that cannot be restored, and should not be the run's first ones over again."""
    return stream_seed(seed, Stream.TRAINING) + 1024 + step % (_BLOCK // 4)


def global_state(device: torch.device) -> dict[str, Any]:
    """Of the global generators, with that of `device` if it is a GPU."""
    version, words, gauss = random.getstate()
    state = {
        "python": [version, np.array(words), gauss],
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state(),
    }
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def set_global_state(state: dict[str, Any], device: torch.device) -> None:
    """`device` need not be the one that the state was taken on."""
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"].clone())
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"].clone(), device)


def _torch_generators() -> list[torch.Generator]:
    """The GPUs' only in a process that uses one, since asking for them would start CUDA."""
    on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()  # type: ignore[no-untyped-call]
    return [torch.default_generator, *on_gpus]


def seed_globals(seed: int) -> None:
    """Some environments draw from the global generators instead of their own."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in _torch_generators():
        generator.manual_seed(seed)


def seed_run(seed: int) -> None:
    """As `seed_globals`, before the run has chosen its device. Torch seeds the GPUs if CUDA is started."""
    seed_globals(seed)
    torch.cuda.manual_seed_all(seed)


@contextmanager
def own_random_state(seed: int) -> Iterator[None]:
    """Seeds the global generators for the block, and leaves them as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    torch_states = [(generator, generator.get_state()) for generator in _torch_generators()]
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for generator, torch_state in torch_states:
            generator.set_state(torch_state)
