"""An environment whose children leave its process group, and one that prints without end."""

import os
import subprocess
import time
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Escaping(CartPoleEnv):
    """It prints its children's ids. With `at_once`, it starts them when made, and lists them in a file."""

    def __init__(self, at_once=False):
        super().__init__()
        self._has_children = at_once
        if at_once:
            Path("children.txt").write_text(self._start_children())

    def _start_children(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with_no_variables = subprocess.Popen(["/bin/sleep", "120"], process_group=0, env={}, **quiet).pid
        daemon = subprocess.check_output(
            "sleep 120 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True
        )
        if not (fork := os.fork()):
            os.setsid()
            time.sleep(120)
            os._exit(0)
        return f"children {with_no_variables} {int(daemon)} {fork}."

    def step(self, action):
        if not self._has_children:
            self._has_children = True
            print(self._start_children())
        time.sleep(0.002)
        return super().step(action)


class Chatty(CartPoleEnv):
    def step(self, action):
        print("x" * 40_000)
        return super().step(action)


gymnasium.register("Escaping-v0", Escaping, max_episode_steps=20)
gymnasium.register("Chatty-v0", Chatty, max_episode_steps=20)
