"""The thread that steps a real device. It never waits for the learner within an episode."""

import contextlib
import gc
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyak.core.errors import PolyakWarning
from polyak.core.packing import Packed
from polyak.envs.device import Device
from polyak.envs.episodes import Episode
from polyak.envs.host.base import HostEnvs
from polyak.loops.cadence import is_due
from polyak.loops.responder import Responder

_SWITCH_SECONDS = 1e-4  # how long the learner's Python may keep the interpreter from this thread
_PATIENCE_SECONDS = 4.0  # for a step to return, once the run must end


class Arrival(NamedTuple):
    """One step, or the reset that begins an episode."""

    step: Packed
    """As the step buffer packs it."""
    action: np.ndarray
    steps: int
    """1, or 0 for a reset."""
    episodes: list[Episode]


class DeviceThread(threading.Thread):
    """Acts with the latest `weights`, and puts what happens into `arrivals`.

    It stops at `budget` steps. After each multiple of `pause_every` it ends the episode, sets
    `is_paused` and waits for `go_on`. However it ends, it closes the device.
    """

    def __init__(
        self,
        device: Device,
        envs: HostEnvs,
        responder: Responder,
        budget: int,
        pause_every: int | None,
    ) -> None:
        super().__init__(name="device", daemon=True)
        self.weights: tuple[Packed, int] = ([], 0)
        """With the updates that they have been through. The learner replaces the pair."""
        self.arrivals: deque[Arrival] = deque()
        self.error: BaseException | None = None
        self.is_paused = False
        self._device, self._envs, self._responder = device, envs, responder
        self._budget, self._pause_every = budget, pause_every
        self._must_stop, self._may_go_on = threading.Event(), threading.Event()

    def run(self) -> None:
        try:
            with _prompt_interpreter():
                self._play()
        except BaseException as error:
            self.error = error
        try:
            self._device.close()
        except Exception as error:
            self.error = self.error or error

    def go_on(self) -> None:
        """End a pause."""
        self.is_paused = False
        self._may_go_on.set()

    def stop(self) -> None:
        """End after the step in progress, and close the device."""
        self._must_stop.set()
        self.go_on()
        if self.is_alive():
            self.join(_PATIENCE_SECONDS)
        if self.is_alive():
            message = "The device does not answer and the run must end, so it is closed as it is."
            warnings.warn(message, PolyakWarning, stacklevel=1)
        self._device.close()

    def _play(self) -> None:
        envs, paused_at = self._envs, self._envs.steps
        envs.stop_after(0)  # an episode is reset only once it is known that a step will follow
        while self._goes_on():
            envs.start()
            self._send(0, [])
            episodes: list[Episode] = []
            while not episodes and self._goes_on():
                weights, updates = self.weights
                episodes = envs.step(
                    self._responder.choose(weights, envs.steps, envs.steps, updates)
                )
                self._send(1, episodes)
            if episodes and is_due(self._pause_every, paused_at, envs.steps):
                paused_at, self.is_paused = envs.steps, True
                self._may_go_on.wait()
                if not self._must_stop.is_set():
                    self._may_go_on.clear()

    def _goes_on(self) -> bool:
        return self._envs.steps < self._budget and not self._must_stop.is_set()

    def _send(self, steps: int, episodes: list[Episode]) -> None:
        step, action = self._envs.buffer.packed_copy(), self._responder.action
        self.arrivals.append(Arrival(step, action, steps, episodes))


@contextlib.contextmanager
def _prompt_interpreter() -> Iterator[None]:
    """Let threads switch sooner, and keep the garbage collector from walking the objects so far."""
    interval, was_frozen = sys.getswitchinterval(), gc.get_freeze_count()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if not was_frozen:
            gc.unfreeze()
