"""Sharing one machine's GPUs among its slots."""

import os
from collections.abc import Sequence

from rlboard.spec.resources import Needs, Offer


def choose_gpu(offer: Offer, taken: Sequence[tuple[int | None, Needs]], needs: Needs) -> int | None:
    """Choose the least busy GPU that has room. `taken` has the GPU and needs of each running worker.

    A small run with `device: auto` is given one just in case, and does not count as load.
    """

    def sharing(number: int) -> list[Needs]:
        return [other for gpu, other in taken if gpu == number]

    def has_room(number: int) -> bool:
        together = [*sharing(number), needs]
        capacity = offer.gpu_memories[number]
        memory = sum(_memory_set_aside(run, capacity) for run in together)
        share = sum(run.gpus or 0 for run in together)
        # A run that names no share takes what is left, if anything is.
        most = 1 + 1e-9 if needs.gpus else 1 - 1e-9
        return memory <= capacity and share <= most

    def load(number: int) -> tuple[int, int]:
        return sum(waits_for_gpu(offer, run) for run in sharing(number)), len(sharing(number))

    if needs.device == "cpu":
        return None
    suitable = offer.gpus_for(needs)
    # An estimate never refuses a run: if no GPU seems large enough, it gets one of the largest to itself.
    largest = max((offer.gpu_memories[number] for number in suitable), default=0)
    least = 0 if needs.gpus else _memory_set_aside(needs, largest)
    roomy = [number for number in suitable if offer.gpu_memories[number] >= least and has_room(number)]
    return min(roomy, key=load, default=None)


def _memory_set_aside(needs: Needs, capacity: int) -> int:
    """The MB reserved for a run. The estimate counts only if it asked for neither memory nor a share."""
    if needs.gpu_memory_mb:
        return needs.gpu_memory_mb
    if needs.gpus:
        return int(needs.gpus * capacity)
    return min(needs.expected_gpu_mb or 0, capacity)


def waits_for_gpu(offer: Offer, needs: Needs) -> bool:
    """Whether a run waits for room on a GPU. A large one with `auto` does, as it would crawl on a CPU."""
    return needs.wants_gpu or bool(offer.gpu_memories and needs.expected_gpu_mb)


def visible_devices(offer: Offer, gpu: int | None) -> str | None:
    """`CUDA_VISIBLE_DEVICES` for a worker that has been given `gpu`, or None to leave it as it is."""
    if not offer.gpu_memories:
        return None
    if gpu is None:
        return ""
    # Torch has numbered the cards that this process was given.
    if given := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return given.split(",")[gpu].strip()
    return str(gpu)
