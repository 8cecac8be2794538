"""Acting apart from the learner, with weights that it has sent: for remote actors and devices."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from polyak.core import keys
from polyak.core.errors import diverged
from polyak.core.packing import Packed, Packer
from polyak.core.types import Clock, Step
from polyak.envs.host.step_buffer import StepBuffer
from polyak.loops.acting import Behaviour
from polyak.runtime.compiler import Compiler
from polyak.runtime.placement import Placement


class Responder:
    """Takes the step in a buffer and chooses the next actions, in one compiled call."""

    def __init__(
        self,
        behaviour: Behaviour,
        buffer: StepBuffer,
        seed: int,
        compiler: Compiler,
        device: Any = None,
    ) -> None:
        self._behaviour, self._buffer, self._root = behaviour, buffer, keys.root(seed)
        key = jax.eval_shape(lambda root: keys.derive(root, keys.Stream.INIT), self._root)
        shapes = jax.eval_shape(behaviour.init, key)
        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        self._packer = Packer(shapes)
        self._acting = self._packer.pack(blank, np)
        self.action = blank.action
        """The last that were chosen."""
        self._run = Placement(1, device).program(compiler, "actor", self._respond)

    def choose(self, weights: Packed, rounds: int, steps: int, updates: int) -> np.ndarray:
        """The exploring policy's actions, at this point of the run's schedules."""
        counters = np.array([rounds, steps, updates], np.int32)
        step = self._buffer.packed_copy()
        self._acting, action = self._run(self._acting, weights, step, self._root, counters)
        self.action = np.array(action)
        if np.isnan(self.action).any():
            raise diverged(steps)
        return self.action

    def last_step(self) -> Step:
        """The step in the buffer, with the actions that led to it. Its arrays are not copies."""
        step = self._buffer.step
        return step.replace(action=self.action) if step.action is None else step

    def _respond(
        self, own: Packed, packed: Packed, step: Packed, root: Array, count: Array
    ) -> tuple[Packed, Array]:
        behaviour, key = self._behaviour, keys.derive(root, keys.Stream.STORE, count[0])
        weights, last = behaviour.pipeline.packer.unpack(packed), self._buffer.packer.unpack(step)
        acting = behaviour.after(self._packer.unpack(own), weights, last, key)
        acting = behaviour.select_action(acting, weights, root, count[0], Clock(*count[1:]))
        return self._packer.pack(acting), acting.action
