"""The programs of a learner that is handed each step from outside JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from polyak.core.arrays import from_blocks
from polyak.core.packing import Packed, Packer
from polyak.core.types import Step
from polyak.envs.episodes import Episode
from polyak.replay.ring import Row, read
from polyak.training.engine import Engine, RunState
from polyak.training.loop import Loop, with_action


class FedLoop(Loop):
    """A program takes a packed step and `orders`: the steps to count, and the batches due.

    Subclasses say where steps come from. By itself, it only repeats another process's calls.
    """

    def __init__(self, engine: Engine, packer: Packer[Step], seed: int) -> None:
        super().__init__(engine, [seed])
        self._packer = packer
        self._round = self._program("round", self._whole_round)
        self._act = self._program("act", lambda *x: with_action(engine.choose(self._absorb(*x))))
        self._learn = self._program("learn", lambda state, due: (engine.learn(state, due), None))
        self._store = self._program("store", lambda *x: (self._absorb(*x), None))
        self._recall = self._program("recall", self._block_of_rows)

    def newest_rows(self, env: int, count: int) -> Row:
        """The last rows that an environment stored."""
        blocks = [
            self._recall(np.int32(env), np.int32(back)) for back in range(count, 0, -self._block)
        ]
        return from_blocks(jax.device_get(blocks), count)

    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        raise NotImplementedError

    def twin(self) -> Callable[[Engine], Any]:
        return partial(FedLoop, packer=self._packer, seed=self.seeds[0])

    def _block_of_rows(self, state: RunState, env: Array, back: Array) -> tuple[RunState, Row]:
        ring = state.replay.ring
        positions = ring.count[env] - back + jnp.arange(self._block)
        return state, read(ring.rows, self.engine.buffer.layout.slot(env, positions))

    def _absorb(self, state: RunState, step: Packed, orders: Array) -> RunState:
        return self.engine.absorb(state, self._packer.unpack(step), orders[0])

    def _whole_round(self, state: RunState, step: Packed, orders: Array) -> tuple[RunState, Array]:
        return with_action(self.engine.respond(self._absorb(state, step, orders), orders[1]))
