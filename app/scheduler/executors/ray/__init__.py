"""Workers on a Ray cluster: one task for each attempt, which forks the worker and watches it on its node."""

from importlib.util import find_spec

from rlboard.errors import RlboardError

if find_spec("ray") is None:
    raise RlboardError("--executor ray needs Ray; in rlboard's folder, run pip install '.[ray]'")
