"""A reader for each tool whose folders differ from others in more than names."""

from rlboard.app.readers.folders.listing import Reader
from rlboard.app.readers.tools.jsonl import JsonlReader
from rlboard.app.readers.tools.mlflow import MlflowReader
from rlboard.app.readers.tools.ray import RayReader
from rlboard.app.readers.tools.sacred import SacredReader
from rlboard.app.readers.tools.sb3 import Sb3Reader
from rlboard.app.readers.tools.script import ScriptReader
from rlboard.app.readers.tools.tensorboard import TensorBoardReader
from rlboard.app.readers.tools.wandb import WandbReader

READERS: dict[str, Reader] = {
    "ray": RayReader(),
    "wandb": WandbReader(),
    "sacred": SacredReader(),
    "jsonl": JsonlReader(),
    "mlflow": MlflowReader(),
    "sb3": Sb3Reader(),
    "tensorboard": TensorBoardReader(),
    "script": ScriptReader(),
}
"""In order of preference, for a folder that several would claim."""
