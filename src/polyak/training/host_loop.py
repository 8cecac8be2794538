"""The loop for environments that are stepped from Python: one compiled call for each round."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Array

from polyak.core.errors import diverged
from polyak.core.packing import Packed
from polyak.envs.episodes import Episode
from polyak.envs.host import HostEnvs
from polyak.training.engine import Engine, RunState
from polyak.training.loop import Loop, with_action


class HostLoop(Loop):
    """Each call stores the last step, learns, and returns the next action."""

    def __init__(self, engine: Engine, envs: HostEnvs, seed: int) -> None:
        super().__init__(engine, [seed])
        self._envs = envs
        self._round = self._program(self._one_round)
        self._orders = np.zeros(2, np.int32)
        self._action = np.empty(0)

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
            self.salvage = episodes
            episodes += self._envs.step(self._action)
            self.salvage = None
            self._cross()
            if (by_episode and episodes) or time.monotonic() >= until:
                break
        return [episodes]

    def outside_state(self) -> dict[str, np.ndarray]:
        return self._envs.snapshot()

    def reenter(self, steps: int, outside: Mapping[str, np.ndarray]) -> bool:
        acting = self.read(0).acting
        self.steps = self._envs.steps = steps
        self._action = acting.action  # type: ignore[assignment]
        if self._envs.restore(outside, self._envs.interface.stacker.newest(acting.obs)):
            return True
        self._envs.start()
        self._cross()
        return False

    def _cross(self) -> None:
        before, self.steps = self.steps, self._envs.steps
        batches = self.schedule.batches(before, self.steps)
        self._orders[:] = self.steps - before, batches
        self._state, action = self._round(self._state, self._envs.inbox.packed, self._orders)
        # Waiting for the action also means that the inbox is free to be overwritten.
        self._action = np.array(action)
        if self.watcher:
            self._action = np.array(self._respond_watched(self.watcher, batches))

    def _one_round(self, state: RunState, step: Packed, orders: Array) -> tuple[RunState, Array]:
        taken, batches = orders
        state = self.engine.absorb(state, self._envs.inbox.packer.unpack(step), taken)
        return with_action(self._respond(state, batches))
