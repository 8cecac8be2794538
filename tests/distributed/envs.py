"""Environments for actors."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Signed(gymnasium.Env):
    """Observes its process, its episode's seed and the time, so that any mixing shows in replay.

    The first copy to reach step `at` has a fault.
    """

    observation_space, action_space = Box(0, 2**24, (3,)), Discrete(3)

    def __init__(self, folder=None, fault=None, at=100):
        self.folder, self.fault, self.at, self.calls = folder, fault, at, 0

    def reset(self, *, seed=None, options=None):
        self.obs = np.float32([os.getpid(), seed % 2**20, 0])
        return self.obs.copy(), {}

    def step(self, action):
        self.calls += 1
        time.sleep(0.002)  # so that one actor cannot finish before the other has started
        if self.calls == self.at:
            self._fail()
        self.obs[2] += 1
        info = {"sees_gpu": os.environ.get("CUDA_VISIBLE_DEVICES") != ""}
        return self.obs.copy(), float(action), False, bool(self.obs[2] == 7), info

    def _fail(self):
        if self.fault == "crash":
            raise ZeroDivisionError("the simulator broke")
        if self.fault == "always" or (self.fault == "once" and first_to(self.folder, "die")):
            os.kill(os.getpid(), signal.SIGKILL)


def first_to(folder, name):
    try:
        Path(folder, name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
