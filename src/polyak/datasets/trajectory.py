"""One logged episode, checked and put into an agent's units."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium.spaces import Box

from polyak.core.errors import EnvError
from polyak.envs.gym_api import MASK_KEY, as_numbers
from polyak.envs.interface import Interface


class Trajectory(NamedTuple):
    """One episode. It has one more frame and mask than actions."""

    frames: Any
    masks: np.ndarray | None
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


class Reader:
    """Each method checks one field of an episode."""

    def __init__(self, where: str, episode: Any, interface: Interface) -> None:
        self._where, self._episode, self._interface = where, episode, interface
        self._steps = len(episode.rewards)

    def trajectory(self) -> Trajectory:
        terminated = self._ends("terminations")
        self._ends("truncations")
        alive = slice(-1 if terminated else None)  # nothing is read from a terminal state
        actions, rewards = self._actions(), self._rewards()
        return Trajectory(self._frames(alive), self._masks(alive), actions, rewards, terminated)

    def _ends(self, name: str) -> bool:
        with self._field(name):
            flags = self._column(getattr(self._episode, name), self._steps).astype(bool)
            if flags[:-1].any():
                raise EnvError(f"step {flags.argmax()} ends the episode, but more follow")
            return bool(flags[-1].any())

    def _rewards(self) -> np.ndarray:
        with self._field("rewards"), np.errstate(over="ignore"):
            rewards = as_numbers(self._episode.rewards, "a reward").astype(np.float32)
            if rewards.size != self._steps:
                raise EnvError(f"a reward must be one number, but has shape {rewards.shape[1:]}")
            return _finite(rewards.ravel())

    def _actions(self) -> np.ndarray:
        space = self._interface.action_space
        with self._field("actions"):
            actions = _finite(self._column(self._episode.actions, self._steps))
            if actions[0].size != np.prod(space.shape or ()):
                raise EnvError(f"one has shape {actions.shape[1:]}, which does not fit {space}")
            if isinstance(space, Box):
                _refuse(is_outside(actions, space), f"is outside {space}")
            return self._interface.actions.encode(actions, self._steps)

    def _frames(self, alive: slice) -> Any:
        frames, given = self._interface.frames, self._episode.observations
        with self._field("observations"), np.errstate(over="ignore"):
            for part in frames.parts:
                self._column(part.find(given), self._steps + 1)
            encoded = frames.encode(given, (self._steps + 1,), finite=False)
            for array in jax.tree.leaves(encoded):
                _finite(array[alive])
                array[~np.isfinite(array)] = 0
            return encoded

    def _masks(self, alive: slice) -> np.ndarray | None:
        if not self._interface.masked:
            return None
        with self._field(MASK_KEY):
            given = self._interface.find_mask(self._episode.observations, self._episode.infos or {})
            if given is None:
                raise EnvError("the environment masks its actions, and the infos have no masks")
            masks = self._interface.encode_mask(given, self._steps + 1)
            _refuse(~masks[alive].any(-1), "allows no action, and is not terminal")
            return masks

    def _column(self, values: Any, length: int) -> np.ndarray:
        array = np.atleast_1d(as_numbers(values, "it"))
        if len(array) != length:
            raise EnvError(f"there are {len(array)}, and {self._steps} steps need {length}")
        return array

    @contextlib.contextmanager
    def _field(self, name: str) -> Iterator[None]:
        try:
            yield
        except EnvError as error:
            raise EnvError(f"{self._where}, {name}: {str(error).rstrip('.')}.") from None


def is_outside(actions: np.ndarray, space: Box) -> np.ndarray:
    """Where actions pass a bound by more than a rounding error, as `[steps, elements]`."""
    flat, low, high = actions.reshape(len(actions), -1), space.low.ravel(), space.high.ravel()
    return np.abs(flat - flat.clip(low, high)) > 1e-4 * (high - low) + 1e-6


def _finite(array: np.ndarray) -> np.ndarray:
    _refuse(~np.isfinite(array), "has NaN or infinity")
    return array


def _refuse(faulty: np.ndarray, what: str) -> None:
    if faulty.any():
        raise EnvError(f"step {np.argwhere(faulty)[0, 0]} {what}")
