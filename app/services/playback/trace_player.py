"""Running the child process that plays a run's episodes. That takes torch and the user's code."""

import subprocess
import tempfile
from typing import IO

import msgspec

from rlboard.app.services.children.child_processes import ChildProcesses
from rlboard.errors import WrongState
from rlboard.traces import PlayRequest


class TracePlayer(ChildProcesses):
    """Plays the episodes of each request in a process of its own."""

    def __init__(self) -> None:
        super().__init__("rlboard.trainer.playing.trace_process", "trace")

    def play(self, request: PlayRequest, weights: IO[bytes] | None, time_limit: float | None) -> list[bytes]:
        """Return each `TracedEpisode` as JSON, or raise `WrongState` with the cause of the failure."""
        with tempfile.TemporaryFile() as question:
            question.write(msgspec.json.encode(request))
            question.seek(0)
            try:
                result = self.run([file.fileno() for file in (question, weights) if file], time_limit)
            except subprocess.TimeoutExpired:
                advice = "ask for an earlier episode, or use rlboard trace --local, which has no limit"
                raise WrongState(f"playing took more than {time_limit:g} s; {advice}") from None
        if result.status == 0 and (lines := result.answer.splitlines()):
            return lines
        self.check_open()
        raise WrongState(result.cause or f"playing crashed its process ({result.how_it_ended})")
