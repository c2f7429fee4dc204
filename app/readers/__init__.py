"""One reader for each kind of run folder. The files in them are parsed by `formats`."""

from rlboard.app.readers.jsonl import JsonlReader
from rlboard.app.readers.protocol import Reader
from rlboard.app.readers.ray import RayReader
from rlboard.app.readers.sb3 import Sb3Reader
from rlboard.app.readers.script import ScriptReader
from rlboard.app.readers.tensorboard import TensorBoardReader

READERS: dict[str, Reader] = {
    "ray": RayReader(),
    "jsonl": JsonlReader(),
    "sb3": Sb3Reader(),
    "tensorboard": TensorBoardReader(),
    "script": ScriptReader(),
}
"""In order of preference, for a folder that several would claim."""
