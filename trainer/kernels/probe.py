"""Finding out whether this host can compile and run a kernel at all, before a run depends on that."""

from rlboard.trainer.kernels.compiling import bind, kernel


@kernel
def _nothing() -> int:
    return 0


def check_compiler() -> None:
    """Raises whatever numba raises on a host where it does not work."""
    bind(_nothing)()
