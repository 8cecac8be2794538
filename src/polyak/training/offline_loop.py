"""Learning from logged episodes: putting them into replay, and the loop that steps nothing."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from polyak.core.errors import SettingsError
from polyak.envs.datasets import Dataset, Trajectory
from polyak.envs.episodes import Episode
from polyak.replay.ring import Row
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


def fill(loop: Loop, dataset: Dataset) -> None:
    """Store every episode before the first step, each in the ring that is emptiest."""
    engine, interface = loop.engine, loop.engine.pipeline.interface
    needs = engine.algorithm.needs()
    held = np.zeros(engine.envs, int)
    for trajectory in dataset.trajectories(interface):
        env, steps = int(held.argmin()), len(trajectory.rewards)
        held[env] += steps + interface.is_bulky  # its first frame may take a row
        if held[env] > needs.rows // engine.envs:
            raise SettingsError(
                f"The {dataset.steps:,} steps of {dataset.name} do not fit in buffer_size="
                f"{needs.rows:,}, shared between {engine.envs} environment(s). Raise it, so that "
                "there is room for the run's own steps too."
            )
        is_last = np.arange(steps) == steps - 1
        loop.ingest(env, _rows(trajectory, is_last, interface.stacker.depth), is_last)


def _rows(trajectory: Trajectory, is_last: np.ndarray, depth: int) -> Row:
    time = np.arange(len(is_last) + 1)
    frames = time if depth == 1 else np.maximum(time[:, None] + np.arange(1 - depth, 1), 0)
    seen = (jax.tree.map(lambda x: x[frames], trajectory.frames), trajectory.masks)
    obs, mask = jax.tree.map(lambda x: x[:-1], seen)
    next_obs, next_mask = jax.tree.map(lambda x: x[1:], seen)
    return Row(
        obs=obs,
        mask=mask,
        action=trajectory.actions,
        reward=trajectory.rewards,
        terminated=is_last & trajectory.terminated,
        next_obs=next_obs,
        next_mask=next_mask,
        extras={},
    )
