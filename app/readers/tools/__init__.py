"""A reader for each tool whose folders differ from other tools' in more than the names of things."""

from rlboard.app.readers.folders.listing import Reader
from rlboard.app.readers.tools import jsonl, mlflow, ray, sacred, sb3, script, tensorboard, wandb

READERS: dict[str, Reader] = {
    "ray": ray,
    "wandb": wandb,
    "sacred": sacred,
    "jsonl": jsonl,
    "mlflow": mlflow,
    "sb3": sb3,
    "tensorboard": tensorboard,
    "script": script,
}
"""The readers by name. The first that recognises a folder reads it."""
