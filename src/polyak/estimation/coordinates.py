"""Situations and actions as points, so that "alike" has a meaning that no unit changes."""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from polyak.datasets.trajectory import Trajectory
from polyak.estimation.actors import Actor, Situation, in_order

Points = Float[np.ndarray, "rows dimensions"]

OTHER_CHOICE = 20.0
"""About how far apart two choices of an action are. Two categories of a state are ten times so."""

_CODE, _WIDEST = 6, 64  # the dimensions of all categories together, and of a large array
_SEARCHED = 12  # of a situation's principal components. A search in more would be slow
_LEAST_SPREAD = 0.05  # of a logged action, in half its range


class Raw(NamedTuple):
    """Numbers in their own units, and a code that is equal only where all categories are."""

    numbers: Points
    code: Points


class Coordinates:
    """Numbers are measured in their standard deviations over the logs.

    A point has a situation's principal components, its code, an action's numbers and their code.
    Any offsets of its episode come last.
    """

    def __init__(self, actor: Actor, logs: Trajectory, last_step: int | None = None) -> None:
        """If episodes terminate at a `last_step`, being there is a category of its own."""
        self._interface, self._last_step = actor.interface, last_step
        each = [(rows, self._raw(now, time)) for time, (rows, now) in enumerate(actor.along(logs))]
        raw, action = in_order(each), self._raw_action(logs.actions)

        self._mean, spread = raw.numbers.mean(0), raw.numbers.std(0)
        spread = np.where(spread > 1e-6 * np.abs(self._mean), spread, np.inf)
        scaled = (raw.numbers - self._mean) / spread
        self._axes = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :_WIDEST] / spread[:, None]
        self._usual_action = action.numbers.mean(0)
        self._action_spread = np.maximum(action.numbers.std(0), _LEAST_SPREAD)
        self.logged: Points = self._points(raw, action)

        sizes = [x.shape[1] for x in (self._axes, raw.code, *action)]
        self.is_action = np.repeat([False, False, True, True], sizes)
        self._stretch = np.repeat([1, 10 * OTHER_CHOICE, 1, OTHER_CHOICE], sizes)
        self._stretch[_SEARCHED : sizes[0]] = 0

    def add_offsets(self, offsets: Points) -> None:
        """Those of each logged row. They count as a part of its situation."""
        self.logged = np.hstack([self.logged, offsets], dtype=np.float32)
        self.is_action = np.pad(self.is_action, (0, offsets.shape[1]))
        self._stretch = np.pad(self._stretch, (0, offsets.shape[1]), constant_values=1)

    def of(self, now: Situation, action: np.ndarray, time: int, offsets: Points) -> Points:
        """The points of some steps, all `time` steps into their episodes."""
        points = self._points(self._raw(now, time), self._raw_action(action))
        return np.hstack([points, offsets], dtype=np.float32)

    def searched(self, points: Points, *, with_action: bool = True) -> Points:
        """The points as their distances are measured."""
        used = (self._stretch > 0) & (with_action | ~self.is_action)
        return points[:, used] * self._stretch[used] if used.any() else points[:, :1] * 0

    def _points(self, state: Raw, action: Raw) -> Points:
        numbers = (state.numbers - self._mean) @ self._axes
        scaled = (action.numbers - self._usual_action) / self._action_spread
        # In float32, so that rounding in the product does not tell equal steps apart.
        return np.concatenate([numbers, state.code, scaled, action.code], -1, dtype=np.float32)

    def _raw(self, now: Situation, time: int) -> Raw:
        count = len(jax.tree.leaves(now.obs)[0])
        numbers, categories = [np.zeros((count, 0))], [np.zeros((count, 0), int)]
        parts = self._interface.observations.parts
        for part, array in zip(parts, jax.tree.leaves(now.obs), strict=True):
            (categories if part.sizes else numbers).append(array.reshape(count, -1))
        numbers += [x.reshape(count, -1) for x in jax.tree.leaves(now.memory)]
        if self._last_step is not None:
            categories.append(np.full((count, 1), time == self._last_step))
        narrow = [x @ _projection(x.shape[1]) if x.shape[1] > 8 * _WIDEST else x for x in numbers]
        return Raw(np.concatenate(narrow, -1), _code(np.concatenate(categories, -1)))

    def _raw_action(self, action: np.ndarray) -> Raw:
        columns, continuous = action.reshape(len(action), -1), self._interface.actions.continuous
        return Raw(columns[:, :continuous].astype(float), _code(columns[:, continuous:]))


@functools.cache
def _projection(size: int) -> Float[np.ndarray, "size narrow"]:
    return np.random.default_rng(0).standard_normal((size, _WIDEST), np.float32)


def _code(categories: np.ndarray) -> Points:
    """A sum of waves, one for each cell. Any two levels of a cell are about 1 apart."""
    count, cells = categories.shape
    if not cells:
        return np.zeros((count, 0))
    rates = np.random.default_rng(0).uniform(1, 1_000, (cells, _CODE // 2))
    angles = categories[..., None] * rates
    return np.concatenate([np.cos(angles).sum(1), np.sin(angles).sum(1)], -1) / math.sqrt(_CODE)
