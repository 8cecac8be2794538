"""Where the results of Gymnasium environments are copied and checked before they are kept."""

import math
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from polyak.core.errors import EnvError
from polyak.core.packing import Packer
from polyak.core.types import Step
from polyak.envs.interface import Interface
from polyak.envs.results import MASK_KEY, Info

EMPTY_MASK = f"{MASK_KEY} allows no action, in a state that is not terminal"

Rows = int | slice | np.ndarray
"""One environment, or several. With several, the values given are those of all environments."""


class Fault(NamedTuple):
    """Why a result cannot be learnt from."""

    place: Literal["step", "reset", "mask"]
    text: str


class Inbox:
    """One `Step`, filled in place. Its arrays are views of `packed`, which crosses into JAX."""

    def __init__(self, interface: Interface, count: int, *, with_actions: bool = False) -> None:
        self.interface = interface
        template = blank_step(interface, count)
        if with_actions:
            shape = (count, *interface.spec.action_shape)
            template = template.replace(action=np.zeros(shape, interface.action_dtype))
        self.packer = Packer(template)
        self.packed = self.packer.pack(template, np)
        self.step = self.packer.unpack(self.packed)
        self._floats = [array for array in self.packed if array.dtype.kind == "f"]
        self.cleared: list[int] = []
        """The environments whose successor had NaN when `faults` last looked."""
        self._all_legal = interface.all_legal()
        parts = interface.frames.parts
        self._next = list(zip(parts, jax.tree.leaves(self.step.next_obs), strict=True))
        self._reset = list(zip(parts, jax.tree.leaves(self.step.reset_obs), strict=True))
        step = self.step
        pairs = (step.next_obs, step.next_mask), (step.reset_obs, step.reset_mask)
        self._next_and_reset = list(zip(*map(jax.tree.leaves, pairs), strict=True))

    def put_next(self, rows: Rows, obs: Any, info: Info) -> None:
        """Record where a step led."""
        self._put(self._next, self.step.next_mask, rows, obs, info)

    def put_reset(self, rows: Rows, obs: Any, info: Info) -> None:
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

    def terminate_in_place(self, env: int) -> None:
        """End an episode for the learner alone: the next one goes on from the same state."""
        step = self.step
        if not (step.terminated[env] or step.truncated[env]):
            for array, fresh in self._next_and_reset:
                fresh[env] = array[env]
        step.terminated[env] = True

    def current(self) -> tuple[Any, Any]:
        """The frames and masks to act on. This overwrites the step's true successors."""
        step = self.step
        ended = step.terminated | step.truncated
        if ended.any():
            for array, fresh in self._next_and_reset:
                array[ended] = fresh[ended]
        return step.next_obs, step.next_mask

    def faults(self) -> dict[int, Fault]:
        """For each environment whose result cannot be learnt from, what is wrong with it.

        Nothing bootstraps from a terminal observation, so its NaNs are simply cleared.
        """
        step, found, self.cleared = self.step, {}, []
        if step.next_mask is not None:
            ended = step.terminated | step.truncated
            empty = _empty(step.next_mask) & ~step.terminated & step.valid
            for env in np.flatnonzero(empty | (_empty(step.reset_mask) & ended)):
                found[int(env)] = Fault("mask", EMPTY_MASK)
        for array in self._floats:
            if not np.isfinite(array).all():
                return found | self._not_finite()
        return found

    def _not_finite(self) -> dict[int, Fault]:
        step, found = self.step, {}
        ended, read = step.terminated | step.truncated, step.valid & ~step.terminated
        self.cleared = [int(env) for _, x in self._next for env in np.nonzero(~np.isfinite(x))[0]]
        fields: list[tuple] = [
            *(("reset", f"{part.label} after a reset", x, ended) for part, x in self._reset),
            *(("step", part.label, x, read) for part, x in self._next),
            ("step", "reward", step.reward, step.valid),
        ]
        for place, label, array, matters in fields:
            bad = ~np.isfinite(array)
            for env in np.flatnonzero(bad.reshape(len(bad), -1).any(-1) & matters):
                found[int(env)] = Fault(place, f"{label} is NaN, infinite or too large for float32")
            array[bad] = 0
        return found

    def _put(self, slots: list, masks: Any, rows: Rows, obs: Any, info: Info) -> None:
        batch, chosen = ((), ...) if isinstance(rows, int) else (self.step.valid.shape, rows)
        for part, array in slots:
            array[rows] = part.checked(part.find(obs), batch)[chosen]
        if masks is not None:
            mask = self.interface.find_mask(obs, info)
            if mask is None:  # many environments give none at a terminal state
                masks[rows] = False
            else:
                masks[rows] = self.interface.encode_mask(mask, math.prod(batch))[
                    rows if batch else 0
                ]
        elif MASK_KEY in info and self.interface.maskable:
            raise EnvError(f"info has an {MASK_KEY} now, but the first reset gave none.")


def blank_step(interface: Interface, count: int) -> Step:
    """A step that stores nothing and starts every environment's episode, at zeros."""

    def mask() -> np.ndarray | None:
        return np.ones((count, *interface.mask_shape), bool) if interface.masked else None

    return Step(
        valid=np.zeros(count, bool),
        reward=np.zeros(count, np.float32),
        terminated=np.zeros(count, bool),
        truncated=np.ones(count, bool),
        next_obs=interface.frames.zeros(count),
        next_mask=mask(),
        reset_obs=interface.frames.zeros(count),
        reset_mask=mask(),
    )


def _empty(masks: np.ndarray) -> np.ndarray:
    return np.asarray(~masks.any(-1).reshape(len(masks), -1).all(-1))
