"""Where the results of Gymnasium environments are copied and checked before they are kept."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from polyak.core.errors import EnvError
from polyak.core.packing import Packer
from polyak.core.types import Step
from polyak.envs.interface import MASK_KEY, Interface
from polyak.envs.observations import as_numbers

Rows = int | slice | np.ndarray
"""One environment, or several."""


class Inbox:
    """One `Step`, filled in place. Its arrays are views of `packed`, which crosses into JAX."""

    def __init__(self, interface: Interface, count: int) -> None:
        self.interface = interface
        template = blank_step(interface, count)
        self.packer = Packer(template)
        self.packed = self.packer.pack(template, np)
        self.step = self.packer.unpack(self.packed)
        self._floats = [array for array in self.packed if array.dtype.kind == "f"]
        self._all_legal = interface.all_legal()
        parts = interface.observations.parts
        self._next = list(zip(parts, jax.tree.leaves(self.step.next_obs), strict=True))
        self._reset = list(zip(parts, jax.tree.leaves(self.step.reset_obs), strict=True))

    def put_next(self, rows: Rows, obs: Any, info: Mapping[str, Any]) -> None:
        """Record where a step led."""
        self._put(self._next, self.step.next_mask, rows, obs, info)

    def put_reset(self, rows: Rows, obs: Any, info: Mapping[str, Any]) -> None:
        """Record the start of an episode."""
        self._put(self._reset, self.step.reset_mask, rows, obs, info)

    def blank_reset(self, rows: Rows) -> None:
        """Record a placeholder, for an episode that will begin only with the next call."""
        for _, array in self._reset:
            array[rows] = 0
        if self.step.reset_mask is not None:
            self.step.reset_mask[rows] = self._all_legal

    def cut(self, rows: Rows) -> None:
        """Make the step store nothing for these environments and end their episodes."""
        step = self.step
        step.valid[rows], step.terminated[rows], step.truncated[rows] = False, False, True

    def current(self) -> tuple[Any, Any]:
        """The observations and masks to act on. This overwrites the step's true successors."""
        step = self.step
        ended = step.terminated | step.truncated
        if ended.any():
            pairs = (step.next_obs, step.next_mask), (step.reset_obs, step.reset_mask)
            for array, fresh in zip(*map(jax.tree.leaves, pairs), strict=True):
                array[ended] = fresh[ended]
        return step.next_obs, step.next_mask

    def faults(self) -> dict[int, str]:
        """For each environment whose result cannot be learnt from, what is wrong with it.

        Nothing bootstraps from a terminal observation, so its NaNs are simply cleared.
        """
        step, found = self.step, {}
        if step.next_mask is not None:
            ended = step.terminated | step.truncated
            empty = _empty(step.next_mask) & ~step.terminated & step.valid
            for env in np.flatnonzero(empty | (_empty(step.reset_mask) & ended)):
                found[int(env)] = f"{MASK_KEY} allows no action, in a state that is not terminal"
        for array in self._floats:
            if not np.isfinite(array).all():
                return found | self._not_finite()
        return found

    def _not_finite(self) -> dict[int, str]:
        step, found = self.step, {}
        fields = [(part.label, x, step.valid & ~step.terminated) for part, x in self._next]
        ended = step.terminated | step.truncated
        fields += [(f"{part.label} after a reset", x, ended) for part, x in self._reset]
        for label, array, matters in (*fields, ("reward", step.reward, step.valid)):
            bad = ~np.isfinite(array)
            for env in np.flatnonzero(bad.reshape(len(bad), -1).any(-1) & matters):
                found[int(env)] = f"{label} is NaN, infinite or too large for float32"
            array[bad] = 0
        return found

    def _put(self, slots: list, masks: Any, rows: Rows, obs: Any, info: Mapping[str, Any]) -> None:
        batch = () if isinstance(rows, int) else self.step.valid[rows].shape
        for part, array in slots:
            array[rows] = part.checked(part.find(obs), batch)
        if masks is not None:
            mask = self.interface.find_mask(obs, info)
            if mask is None:  # many environments give none at a terminal state
                masks[rows] = False
            else:
                encoded = self.interface.encode_mask(mask, math.prod(batch))
                masks[rows] = encoded if batch else encoded[0]


def blank_step(interface: Interface, count: int) -> Step:
    """A step that stores nothing and starts every environment's episode, at zeros."""

    def mask() -> np.ndarray | None:
        return np.ones((count, *interface.mask_shape), bool) if interface.masked else None

    return Step(
        valid=np.zeros(count, bool),
        reward=np.zeros(count, np.float32),
        terminated=np.zeros(count, bool),
        truncated=np.ones(count, bool),
        next_obs=interface.observations.zeros(count),
        next_mask=mask(),
        reset_obs=interface.observations.zeros(count),
        reset_mask=mask(),
    )


def as_reward(value: Any) -> float:
    """One reward, from any kind of single number."""
    return value if isinstance(value, float) else float(_single(value, "The reward"))


def as_flag(value: Any, name: str) -> bool:
    """`terminated` or `truncated`, from any kind of single number."""
    return value if isinstance(value, bool) else bool(_single(value, name))


def _single(value: Any, label: str) -> Any:
    array = as_numbers(value, label)
    if array.size != 1:
        raise EnvError(f"{label} must be one number, but has shape {array.shape}.")
    return array.item()


def _empty(masks: np.ndarray) -> np.ndarray:
    return np.asarray(~masks.any(-1).reshape(len(masks), -1).all(-1))
