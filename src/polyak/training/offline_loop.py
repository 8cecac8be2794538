"""The loop that steps no environment, and learns from what replay already holds."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from polyak.envs.episodes import Episode
from polyak.training.engine import Engine, RunState
from polyak.training.loop import Loop


class OfflineLoop(Loop):
    """A step is only a tick of the clock, after which `updates_per_step` updates are due."""

    def __init__(self, engine: Engine, seed: int) -> None:
        super().__init__(engine, [seed])
        self._round = self._program("offline", self._tick_and_learn)

    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        while self.steps < stop_at:
            batches = self.schedule.batches(self.steps, self.steps + 1)
            self.steps += 1
            jax.block_until_ready(self._round(np.int32(0 if self.watcher else batches)))
            if self.watcher:
                self._learn_watched(self.watcher, batches)
            if time.monotonic() >= until:
                break
        return [[]]

    def twin(self) -> Callable[[Engine], Any]:
        return partial(OfflineLoop, seed=self.seeds[0])

    def _tick_and_learn(self, state: RunState, batches: Array) -> tuple[RunState, Array]:
        counters = state.counters.replace(steps=state.counters.steps + 1)
        state = self.engine.learn(state.replace(counters=counters), batches)
        return state, state.counters.updates
