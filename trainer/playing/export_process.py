"""The child process that makes the server's ONNX files and SB3 zips: `export_process WEIGHTS FORMAT`.

It writes the file to standard output, or the cause of its failure. It ends when standard input closes.
"""

import os
import sys
import tempfile
from pathlib import Path

from rlboard.errors import summarise
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.processes.tree import take_pipes


def _export(weights: str, format: str) -> bytes:
    with long_lived_objects():
        import torch

        from rlboard.trainer.playing.onnx_export import export_onnx
        from rlboard.trainer.sb3_zip.export import export_sb3

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        export = export_onnx if format == "onnx" else export_sb3
        return Path(export(weights, Path(folder, "exported")).path).read_bytes()


def main() -> None:
    weights, format = sys.argv[1:]
    answer = os.fdopen(take_pipes()[1], "wb")
    try:
        data, status = _export(weights, format), 0
    except Exception as error:
        data, status = summarise(error).replace(weights, "the weights file").encode(errors="replace"), 1
    answer.write(data)
    answer.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
