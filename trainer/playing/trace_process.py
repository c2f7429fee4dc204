"""The child process that plays a run's test episodes again: `trace_process REQUEST [WEIGHTS]`.

`REQUEST` is a file with a `PlayRequest`. The process writes a line of JSON for each `TracedEpisode` to
standard output, or the cause of its failure. It ends when standard input closes.
"""

import os
import sys
from pathlib import Path

import msgspec

from rlboard.errors import summarise
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.processes.priority import lower_priority
from rlboard.processes.tree import kill_tree, take_pipes
from rlboard.traces import PlayRequest

_NICENESS = 10
"""As for training. Any lower, a trace would time out while every core trains."""


def _lines(request: PlayRequest, weights: str | None) -> bytes:
    with long_lived_objects():
        import torch

        from rlboard.trainer.playing.trace_run import trace_run

    lower_priority(_NICENESS)
    # As in a worker, or the same weights might choose other actions.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    return msgspec.json.Encoder().encode_lines(trace_run(request, weights))


def main() -> None:
    request = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=PlayRequest)
    weights = sys.argv[2] if len(sys.argv) > 2 else None
    answer = os.fdopen(take_pipes()[1], "wb")
    try:
        data, status = _lines(request, weights), 0
    except Exception as error:
        cause = summarise(error).replace(weights, "the weights file") if weights else summarise(error)
        data, status = cause.encode(errors="replace"), 1
    answer.write(data)
    answer.flush()
    kill_tree(os.getpid())
    os._exit(status)


if __name__ == "__main__":
    main()
