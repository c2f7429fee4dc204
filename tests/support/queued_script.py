"""A user's script, for the tests of queued scripts. Its first argument says what it does."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def start_daemon():
    """A process with no parent, session, variable or output of its maker's. Its pid goes in `daemon`."""
    launch = "import subprocess as s; print(s.Popen(['/bin/sleep', '600'], env={}, start_new_session=True,"
    launch += " stdout=s.DEVNULL, stderr=s.DEVNULL).pid)"
    pid = subprocess.check_output([sys.executable, "-S", "-c", launch], text=True)
    Path("daemon").write_text(pid)


def log_returns(*returns):
    rows = [f"{100 * number},{value}\n" for number, value in enumerate(returns, 1)]
    Path("logs").mkdir()
    Path("logs/progress.csv").write_text("total_timesteps,episode_return\n" + "".join(rows))


action = sys.argv[1]
if action == "succeed":
    start_daemon()
    log_returns(1, 2)
    Path("config.json").write_text("{}")
    Path("status.json").write_text("the script's own")
    Path("model.pt").write_text("weights")
    Path("variables").write_text(json.dumps(dict(os.environ)))
elif action == "fail":
    log_returns(3)
    print("10%\r20%")
    raise ValueError("no such maze, with --api-key abc123def456")
elif action == "wait":
    signal.signal(signal.SIGTERM, lambda *_: print("ignoring SIGTERM"))
    start_daemon()
    Path("script").write_text(str(os.getpid()))
    log_returns(os.getpid())
    time.sleep(600)
elif action == "start_run":
    import rlboard

    with rlboard.start_run("Other-v0", "other", 99, {"lr": 5}) as run:
        run.log(10, {"episode_return": 1.5})
        run.save_checkpoint({"w": 1.0}, 10, score=1.5)
    print(run.id, json.loads(Path("../status.json").read_text())["state"])
    log_returns(7)
