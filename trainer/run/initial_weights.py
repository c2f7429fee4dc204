"""Starting a run from the weights that its spec's `init_from` named."""

from pathlib import Path

from rlboard.errors import RlboardError, summarise
from rlboard.rundir.checkpoints import digest_of
from rlboard.rundir.layout import INITIAL_WEIGHTS
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.agent import Agent
from rlboard.trainer.checkpoints.weights import read_weights


def _is_intact(path: Path, sha256: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return digest_of(file) == sha256


def load_initial_weights(folder: Path, config: RunConfig, agent: Agent) -> None:
    """Load the networks and the observation statistics. The optimiser and the buffers stay new."""
    if config.init_from is None:
        return
    path = folder / INITIAL_WEIGHTS
    with liveness.long_transfer():
        if config.initial_weights is None or not _is_intact(path, config.initial_weights.sha256):
            raise RlboardError(f"init_from: the run's {INITIAL_WEIGHTS} is damaged or gone")
        _, tensors = read_weights(path)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise RlboardError("init_from: the weights are not all finite")
        try:
            agent.load_state(tensors, None)
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise RlboardError(f"init_from: the weights do not fit this run ({summarise(error)})") from error
