"""Workers as processes on this machine, forked from a server that has already imported torch."""

import faulthandler
import json
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import pkgutil
import signal
import sys
import time
from collections.abc import MutableSequence, Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from rlboard.app.scheduler.executors.protocol import Liveness
from rlboard.credentials import forget_service_variables
from rlboard.processes.identity import ProcessId
from rlboard.processes.parent import signal_when_parent_dies
from rlboard.processes.priority import lower_priority
from rlboard.processes.scratch import share_scratch_folder
from rlboard.processes.tree import die_with_parent, kill_tree
from rlboard.rundir.disk import NO_ROOM, is_out_of_space
from rlboard.rundir.layout import LOG
from rlboard.rundir.lease import AttemptEnd

if TYPE_CHECKING:
    from rlboard.scripts.script import Script

_ONE_THREAD = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Training yields to the server, so the dashboard stays quick with every core in use.
_NICENESS = 10
_NO_ROOM_STATUS = 122
_SCRIPT_WORKER = "rlboard.app.script_worker.worker"


class ScriptJob(NamedTuple):
    """What a worker needs in order to run a script, in place of the trainer."""

    script: "Script"
    grace_seconds: float


def _work(
    folder: Path,
    imports: Sequence[str],
    supervisor: ProcessId,
    progress: MutableSequence[int],
    gpu: int | None,
    visible_gpus: str | None,
    script: ScriptJob | None,
) -> None:
    """The main function of a worker's process: detach, print to the run's log, train, and exit."""
    # In a group of its own it misses the terminal's Ctrl-C, and can be ended along with its children.
    os.setsid()
    lower_priority(_NICENESS)
    label, parent = str(folder.resolve()), multiprocessing.parent_process()
    assert parent
    die_with_parent(parent.sentinel, label)
    signal_when_parent_dies(signal.SIGKILL)
    try:
        with (folder / LOG).open("ab") as log:
            for descriptor in (1, 2):
                os.dup2(log.fileno(), descriptor)
    except OSError as error:
        os._exit(_NO_ROOM_STATUS if is_out_of_space(error) else 1)
    sys.stdout = open(1, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    faulthandler.enable(2)
    faulthandler.register(signal.SIGUSR1, 2)
    del os.environ["PYTHONSAFEPATH"]
    # A node of a cluster has the variables of whoever started it.
    forget_service_variables()
    if visible_gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_gpus
    # By name, since the supervisor imports neither the readers nor the trainer.
    if script:
        ending = pkgutil.resolve_name(f"{_SCRIPT_WORKER}:work")(folder, *script, progress)
    else:
        pkgutil.resolve_name("rlboard.trainer.backends").assigned_gpu = gpu
        pkgutil.resolve_name("rlboard.trainer.liveness").cells = progress
        ending = pkgutil.resolve_name("rlboard.trainer.worker:work")(folder, imports, supervisor)
    with suppress(OSError):
        sys.stdout.flush()
    kill_tree(os.getpid(), label)
    if ending is AttemptEnd.STOPPED:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    # At once, since a thread that the environment left running would otherwise hold the slot.
    os._exit(_NO_ROOM_STATUS if ending is AttemptEnd.NO_ROOM else 0)


def _send_gpu_memories(pipe: "multiprocessing.connection.Connection") -> None:
    with suppress(Exception):
        pipe.send_bytes(json.dumps(pkgutil.resolve_name("rlboard.trainer.backends:gpu_memories")()).encode())


def is_frozen(pid: int) -> bool:
    """Whether a signal such as SIGSTOP has stopped the process."""
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


class ForkedWorker:
    """A `Worker` that is a process on this machine."""

    waiting_for = None

    def __init__(self, process: BaseProcess, progress: Sequence[int], folder: Path) -> None:
        assert process.pid
        self.process, self._progress, self.folder = process, progress, folder
        self.identity = ProcessId.of(process.pid)
        self._label = str(folder.resolve())
        self._is_killed = False

    def liveness(self) -> Liveness:
        return Liveness(self._progress[0], bool(self._progress[1]), is_frozen(self.identity.pid))

    def show_stack(self) -> None:
        """Have the worker print its stack to the log, and then its forks, which step its environments."""
        with suppress(psutil.Error):
            worker = psutil.Process(self.identity.pid)
            worker.send_signal(signal.SIGUSR1)
            time.sleep(0.1)
            for child in worker.children():
                with suppress(psutil.Error):
                    if child.cmdline() == worker.cmdline():
                        child.send_signal(signal.SIGUSR1)
                        time.sleep(0.02)

    def exit_reason(self) -> str | None:
        code = self.process.exitcode
        if code is None:
            return None
        if code == _NO_ROOM_STATUS:
            return NO_ROOM
        if code >= 0:
            return f"exited with status {code}"
        name = {known.value: known.name for known in signal.Signals}.get(-code, f"signal {-code}")
        return f"was killed by {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")

    def stop(self) -> None:
        self.process.terminate()

    def kill(self) -> None:
        """Kill the worker and its descendants. Later calls do nothing, as its pid may have been reused."""
        if self._is_killed:
            return
        self._is_killed = True
        kill_tree(self.identity.pid, self._label)
        # One that has only just been forked leads no session yet.
        self.process.kill()
        self.process.join(5)


class ForkServer:
    """Starts workers in a fraction of a second, by forking a process that has `trainer/preload.py` loaded."""

    def __init__(self, imports: Sequence[str], has_scripts: bool = False) -> None:
        self._imports = list(imports)
        for name in _ONE_THREAD:
            os.environ.setdefault(name, "1")
        self._context = multiprocessing.get_context("forkserver")
        for_scripts = [_SCRIPT_WORKER] if has_scripts else []
        self._context.set_forkserver_preload(["rlboard.trainer.preload", __name__, *for_scripts])
        # The fork server inherits this, so a Ctrl-C during its imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        # Or a stray random.py in the current folder would be imported in place of Python's.
        os.environ["PYTHONSAFEPATH"] = "1"
        share_scratch_folder()
        multiprocessing.forkserver.ensure_running()
        signal.signal(signal.SIGINT, handler)

    def gpu_memories(self) -> tuple[int, ...]:
        """Each GPU's memory in MB, asked in a fork, so this waits for the server's imports.

        If those fail it returns none, and the first run says why.
        """
        ours, theirs = self._context.Pipe(duplex=False)
        with ours, suppress(OSError, EOFError):
            with theirs:
                self._context.Process(target=_send_gpu_memories, args=(theirs,)).start()
            return tuple(json.loads(ours.recv_bytes()))
        return ()

    def start(
        self,
        folder: Path,
        supervisor: ProcessId,
        gpu: int | None,
        visible_gpus: str | None,
        script: ScriptJob | None = None,
    ) -> ForkedWorker:
        progress: Any = self._context.RawArray("q", 2)
        arguments = folder, self._imports, supervisor, progress, gpu, visible_gpus, script
        process = self._context.Process(target=_work, args=arguments)
        process.start()
        return ForkedWorker(process, progress, folder)
