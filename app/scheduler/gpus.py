"""Sharing one machine's GPUs among its slots."""

from collections.abc import Sequence

from rlboard.spec.resources import Needs, Offer


def choose_gpu(offer: Offer, taken: Sequence[tuple[int | None, Needs]], needs: Needs) -> int | None:
    """The least busy of those that have room. A run with `auto` is given one in case, and counts for less."""

    def sharing(number: int) -> list[Needs]:
        return [each for place, each in taken if place == number]

    def has_room(number: int) -> bool:
        together = [*sharing(number), needs]
        memory, share = (
            sum(each.gpu_memory_mb or 0 for each in together),
            sum(each.gpus or 0 for each in together),
        )
        # A run that names no share takes what is left, if anything is.
        most = 1 + 1e-9 if needs.gpus else 1 - 1e-9
        return memory <= offer.gpu_memories[number] and share <= most

    def load(number: int) -> tuple[int, int]:
        return sum(each.wants_gpu for each in sharing(number)), len(sharing(number))

    if needs.device == "cpu":
        return None
    return min(filter(has_room, offer.gpus_for(needs)), key=load, default=None)
