"""A real supervisor whose workers train nothing, and only leave a line in `tally`. It takes a data folder."""

import os
import signal
import sys
import time
from pathlib import Path

from rlboard.app.db.location import open_for
from rlboard.app.scheduler.executors.protocol import Liveness
from rlboard.app.scheduler.supervisor import Supervisor
from rlboard.processes.identity import ProcessId
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import record_end, status_or_none
from rlboard.spec.resources import Offer

ME = ProcessId.current()


class Worker:
    identity, waiting_for = ME, None

    def __init__(self, folder):
        self.folder, self.reason = folder, None

    def exit_reason(self):
        if not self.reason and (status := status_or_none(self.folder)) and status.worker == ME:
            with (self.folder.parents[1] / "tally").open("a") as file:
                file.write(f"{self.folder.name} {os.getpid()}\n")
            record_end(self.folder, "finished")
            self.reason = "exited with status 0"
        return self.reason

    def liveness(self):
        return Liveness(0, False, False)

    def kill(self):
        self.reason = self.reason or "was killed"

    stop = show_stack = kill


class Executor:
    offer = Offer()

    def has_room(self, needs):
        return True

    def start(self, folder, needs):
        return Worker(folder)

    def wait(self, seconds):
        time.sleep(0.002)


if __name__ == "__main__":
    data, stopping = DataFolder(Path(sys.argv[1])), []
    signal.signal(signal.SIGTERM, lambda *received: stopping.append(received))
    supervisor = Supervisor(data, open_for(data), Executor(), slots=3)
    print("ready", flush=True)
    supervisor.run(lambda: bool(stopping))
