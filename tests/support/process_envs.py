"""Environments for testing `env_processes`."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Simulator(gymnasium.Env):
    """A copy whose first seed is `victim` modulo 4 meets `fault` at its twentieth step.

    With `report`, each copy starts a program, and adds that one's pid and its own to the file of that name.
    """

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, fault=None, victim=3, report=None, api_key=None):
        self.fault, self.victim, self.report, self.api_key = fault, victim, report, api_key
        self.steps = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.is_victim = seed % 4 == self.victim
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.steps == 19 and self.report:
            self.program = subprocess.Popen(["sleep", "600"])
            with Path(os.environ.get("SIMULATOR_REPORTS", ".")).joinpath(self.report).open("a") as file:
                file.write(f"{os.getpid()} {self.program.pid}\n")
        if self.steps == 20 and self.is_victim:
            print(f"connecting with {self.api_key}")
            self.break_down()
        return np.zeros(1, np.float32), 1.0, self.steps % 30 == 0, False, {}

    def break_down(self):
        match self.fault:
            case "raise":
                raise ValueError("the solver did not converge")
            case "sys.exit":
                sys.exit("no licence")
            case "exit":
                os._exit(7)
            case "exit_beside_a_fork":
                if not os.fork():
                    time.sleep(600)
                os._exit(7)
            case "segfault":
                ctypes.string_at(0)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                # Compiled code that holds the interpreter lock, so that no thread of this process runs.
                ctypes.PyDLL(None).sleep(600)


gymnasium.register("Simulator-v0", Simulator)
