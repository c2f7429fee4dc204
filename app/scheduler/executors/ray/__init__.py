"""Workers on a Ray cluster: one task for each attempt, which forks the worker and watches it on its node."""

from importlib.util import find_spec

from rlboard.errors import RlboardError
from rlboard.installing import extra_command

if find_spec("ray") is None:
    raise RlboardError(f"--executor ray needs Ray; run {extra_command('ray')}")
