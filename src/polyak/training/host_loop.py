"""The loop for environments that are stepped from Python: one compiled call for each round."""

import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from polyak.core.errors import diverged
from polyak.envs.episodes import Episode
from polyak.envs.host import HostEnvs
from polyak.training.engine import Engine
from polyak.training.fed_loop import FedLoop
from polyak.training.hindsight import Relabeller


class HostLoop(FedLoop):
    """Each call stores the last step, learns, and returns the next action.

    With `overlap`, learning is a second call that nobody waits for. JAX runs it on another thread
    while the environments step, and the next round queues behind it, so the order is fixed.
    """

    def __init__(self, engine: Engine, envs: HostEnvs, seed: int) -> None:
        super().__init__(engine, envs.inbox.packer, seed)
        self._envs = envs
        self._action = np.empty(0)
        needs = engine.algorithm.needs()
        self._relabeller = needs.hindsight and Relabeller(needs.hindsight, needs.window, envs, seed)

    @property
    def envs(self) -> list[Any]:
        return self._envs.envs

    def begin(self) -> None:
        self._cross()

    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        episodes: list[Episode] = []
        continuous = self._action.dtype.kind == "f"
        while self.steps < stop_at:
            if continuous and np.isnan(self._action).any():
                raise diverged(self.steps)
            self.salvage, began = episodes, time.monotonic()
            episodes += self._envs.step(self._action)
            self.stopwatch.seconds["environment"] += time.monotonic() - began
            self.salvage = None
            self._cross()
            if self._relabeller:
                self._relabeller.catch_up(self)
            if (by_episode and episodes) or time.monotonic() >= until:
                break
        jax.block_until_ready(self.residence.state.gauges)  # so that learning is timed as such
        return [episodes]

    def outside_state(self) -> dict[str, np.ndarray]:
        return self._envs.snapshot() | (self._relabeller.snapshot() if self._relabeller else {})

    def reenter(self, steps: int, outside: Mapping[str, np.ndarray]) -> bool:
        acting = self.residence.read(0).acting
        self.steps = self._envs.steps = steps
        self._action = acting.action  # type: ignore[assignment]
        exact = self._envs.restore(outside, self._envs.interface.stacker.newest(acting.obs))
        if not exact:
            self._envs.start()
            self._cross()
        if self._relabeller:
            self._relabeller.restore(outside)
        return exact

    def _cross(self) -> None:
        before, self.steps = self.steps, self._envs.steps
        batches = self.schedule.batches(before, self.steps)
        step, orders = self._envs.inbox.packed, np.array([self.steps - before, batches], np.int32)
        # Waiting for the action also means that the inbox is free to be overwritten.
        if self.watcher:
            self._store(step, orders)
            self._action = np.array(self._respond_watched(self.watcher, batches))
        elif self.engine.algorithm.overlap:
            action = self._act(step, orders)
            self._learn(np.int32(batches))
            self._action = np.array(action)
        else:
            self._action = np.array(self._round(step, orders))
