"""The user's own logged steps, checked and cut into episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import spaces

from polyak.core.errors import EnvError
from polyak.datasets.trajectory import is_outside
from polyak.envs.gym_api import as_numbers
from polyak.envs.interface import Interface
from polyak.envs.options import EnvOptions

Where = Callable[[int, int], str]
"""From the index of a row and of an element in it to the place that the user knows."""


class LoggedEpisode(NamedTuple):
    """One episode, with the fields of Minari's."""

    id: int
    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    infos: None = None


@dataclass(frozen=True)
class Steps:
    """Transitions in order, with the methods of a Minari dataset that Polyak reads."""

    observation_space: spaces.Space
    action_space: spaces.Space
    obs: Any
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    stops: np.ndarray
    """The row after each episode's last."""
    last_obs: Any
    """Each episode's final observation."""

    @property
    def total_steps(self) -> int:
        return len(self.reward)

    @property
    def total_episodes(self) -> int:
        return len(self.stops)

    def iterate_episodes(self) -> Iterator[LoggedEpisode]:
        for number, stop in enumerate(self.stops):
            rows = slice(self.stops[number - 1] if number else 0, stop)

            def joined(x: np.ndarray, last: np.ndarray) -> np.ndarray:
                return np.concatenate([x[rows], last[number, None]])  # noqa: B023

            ends = self.terminated[rows]
            observations = jax.tree.map(joined, self.obs, self.last_obs)
            yield LoggedEpisode(
                number,
                observations,
                self.action[rows],
                self.reward[rows],
                ends,
                np.zeros_like(ends),
            )


def from_arrays(observation_space: spaces.Space, action_space: spaces.Space, **given: Any) -> Steps:
    """The arguments of `Dataset.from_arrays`."""
    Interface(observation_space, action_space, EnvOptions())  # refuses unfit spaces
    count = len(np.atleast_1d(as_numbers(given["reward"], "reward")))

    def column(name: str, values: Any, space: Any = None) -> Any:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            return map_parts(space, name, values, column)
        array, shape = (
            np.atleast_1d(as_numbers(values, name)),
            space.shape if space is not None else (),
        )
        if len(array) != count or array.size != count * np.prod(shape):
            raise EnvError(
                f"{name} has shape {array.shape}, and {count:,} rewards need {(count, *shape)}."
            )
        return array.reshape(count, *shape).copy()

    def place(name: str) -> Where:
        return lambda row, element: f"Row {row}, column {element} of {name}"

    terminated, truncated = (
        flags(column(name, np.zeros(count) if given[name] is None else given[name]), place(name))
        for name in ("terminated", "truncated")
    )
    reward, action = (
        column("reward", given["reward"]),
        column("action", given["action"], action_space),
    )
    obs, next_obs = (column(name, given[name], observation_space) for name in ("obs", "next_obs"))
    require_finite(reward, place("reward"))
    require_inside(action, action_space, place("action"))

    is_last = terminated | truncated | (np.arange(count) == count - 1)
    for (path, now), after in zip(
        jax.tree.leaves_with_path(obs), jax.tree.leaves(next_obs), strict=True
    ):
        name = f"obs{jax.tree_util.keystr(path)}"
        require_finite(now, place(name))
        require_finite(after, place(f"next_{name}"), unless=terminated)
        differs = ~np.isclose(after, np.roll(now, -1, 0), rtol=1e-4, atol=1e-6)
        refuse(
            differs.reshape(count, -1) & ~is_last[:, None],
            place(f"next_{name}"),
            lambda *_: (
                "differs from the next row's obs, so there is a gap. Rows must be in order. "
                "Set truncated in the last row before each gap"
            ),
        )
    last_obs = jax.tree.map(lambda x: x[is_last], next_obs)
    stops = np.flatnonzero(is_last) + 1
    return Steps(observation_space, action_space, obs, action, reward, terminated, stops, last_obs)


def map_parts(space: Any, name: str, values: Any, convert: Callable[[str, Any, Any], Any]) -> Any:
    """Apply `convert(name, value, space)` to each part of a Dict or Tuple."""
    keys = list(space.keys() if isinstance(space, spaces.Dict) else range(len(space)))
    found = {}
    for key in keys:
        try:
            value = values[key]
        except (KeyError, IndexError, TypeError):
            raise EnvError(f"{name} needs an entry for each part of its space: {keys}.") from None
        found[key] = convert(f"{name}[{key!r}]", value, space[key])
    return found if isinstance(space, spaces.Dict) else tuple(found.values())


def flags(values: np.ndarray, where: Where) -> np.ndarray:
    """Numbers that must be 0 or 1, as booleans."""
    refuse((values != 0) & (values != 1), where, lambda row, _: f"is {values[row]:g}, not 0 or 1")
    return values == 1


def require_finite(values: np.ndarray, where: Where, unless: np.ndarray | None = None) -> None:
    """Refuse missing and infinite values, other than in the rows `unless`."""
    faulty = ~(np.abs(values.reshape(len(values), -1)) <= np.finfo(np.float32).max)
    if unless is not None:
        faulty &= ~unless[:, None]
    refuse(faulty, where, lambda *_: "is missing, NaN or infinite")


def require_inside(actions: np.ndarray, space: Any, where: Where) -> None:
    """Refuse actions that the space does not hold. A bound may be passed by a rounding error."""
    require_finite(actions, where)
    flat = actions.reshape(len(actions), -1)
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
        faulty = is_outside(actions, space)
    else:
        sizes = getattr(space, "nvec", 2 if isinstance(space, spaces.MultiBinary) else None)
        low = np.broadcast_to(np.ravel(getattr(space, "start", 0)), flat.shape[1:])
        high = low + np.ravel(space.n if sizes is None else sizes) - 1
        faulty = (flat < low) | (flat > high) | (flat != np.round(flat))
    refuse(
        faulty,
        where,
        lambda row, i: (
            f"is {flat[row, i]:g}, which is not an action from {low[i]:g} to {high[i]:g}"
        ),
    )


def refuse(faulty: np.ndarray, where: Where, what: Callable[[int, int], str]) -> None:
    """Raise for the first faulty element, and say how many rows have one."""
    faulty = faulty.reshape(len(faulty), -1)
    if rows := int(faulty.any(-1).sum()):
        row, element = divmod(int(faulty.argmax()), faulty.shape[1])
        more = f" {rows - 1:,} more row(s) have that fault." if rows > 1 else ""
        raise EnvError(f"{where(row, element)} {what(row, element)}.{more}")
