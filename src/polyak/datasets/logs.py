"""A table with a row for each step, as transitions. A row's successor is its episode's next row."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from polyak.core.errors import EnvError, SettingsError
from polyak.datasets.steps import Steps, flags, map_parts, refuse, require_finite, require_inside
from polyak.datasets.table import TERMINATED, Table
from polyak.envs.interface import Interface
from polyak.envs.options import EnvOptions

_LONGEST_INTERVAL = 1.5  # times the usual one: a longer one has lost a row


@dataclass(frozen=True)
class Columns:
    """What the columns of a table mean. `Dataset.from_table` describes the fields."""

    obs: Any
    action: Any
    reward: str
    episode: str | None
    terminated: str | None
    time: str | None

    @property
    def names(self) -> list[str]:
        """All that are named."""
        return list(dict.fromkeys(_names(list(vars(self).values()))))


def from_table(
    table: Table, columns: Columns, observation_space: Any, action_space: spaces.Space
) -> Steps:
    """The table's transitions, checked."""
    if observation_space is None:
        observation_space = _unbounded(columns.obs)
    Interface(observation_space, action_space, EnvOptions())  # refuses unfit spaces
    if not len(table):
        raise EnvError(f"There are no rows in {table.name}.")
    ending = columns.terminated or (TERMINATED if TERMINATED in table else None)
    numbers = table.numbers(
        _names([columns.obs, columns.action, columns.reward, ending, columns.time])
    )
    labels = table.groups(columns.episode) if columns.episode else np.zeros(len(table), int)
    order = np.argsort(labels, kind="stable")

    def array(names: Any, rows: np.ndarray) -> np.ndarray:
        return np.stack([numbers[name][rows] for name in _names(names)], -1)

    terminated = np.zeros(len(order), bool)
    if ending:
        terminated = flags(np.nan_to_num(numbers[ending][order]), table.where([ending], order))
    is_last = np.append(np.diff(labels[order]) != 0, True)
    # After a terminal step, a row with no action only shows where the episode ended.
    follows_end = np.roll(terminated & ~is_last, 1)
    is_kept = ~(follows_end & np.isnan(array(columns.action, order)).all(-1))
    order, terminated = order[is_kept], terminated[is_kept]
    is_last = np.append(np.diff(labels[order]) != 0, True)
    if columns.episode:
        where = table.where([ending or ""], order)
        refuse(
            terminated & ~is_last, where, lambda *_: "ends an episode, but more rows of it follow"
        )
    is_last |= terminated
    places = np.flatnonzero(~is_last | terminated)  # of the rows that begin a transition
    if not len(places):
        raise EnvError(f"Each episode in {table.name} has one row, so none has a successor.")
    successors = places + ~terminated[places]  # nothing is read from a terminal state
    ends = is_last[successors] & (terminated[places] | ~terminated[successors])
    steps, last_rows = order[places], order[successors[ends]]

    def shaped(name: str, names: Any, space: Any) -> Any:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            return map_parts(space, name, names, shaped)
        if len(_names(names)) != math.prod(space.shape):
            raise SettingsError(
                f"{name} names {len(_names(names))} column(s), and its space {space} has "
                f"{math.prod(space.shape)} number(s)."
            )
        return array(names, np.arange(len(table))).reshape(-1, *space.shape)

    obs, action = (
        shaped("obs", columns.obs, observation_space),
        shaped("action", columns.action, action_space),
    )
    for names, rows in ((columns.obs, np.union1d(steps, last_rows)), (columns.reward, steps)):
        require_finite(array(names, rows), table.where(_names(names), rows))
    require_inside(action[steps], action_space, table.where(_names(columns.action), steps))
    if columns.time:
        _require_even(numbers[columns.time][order], is_last, table.where([columns.time], order))
    return Steps(
        observation_space,
        action_space,
        obs=jax.tree.map(lambda x: x[steps], obs),
        action=action[steps],
        reward=numbers[columns.reward][steps],
        terminated=terminated[places],
        stops=np.flatnonzero(ends) + 1,
        last_obs=jax.tree.map(lambda x: x[last_rows], obs),
    )


def _require_even(time: np.ndarray, is_last: np.ndarray, where: Any) -> None:
    """Refuse a gap in an episode's clock, or a step back."""
    require_finite(time, where)
    interval, follows = time - np.roll(time, 1), ~np.roll(is_last, 1)
    usual = np.median(interval[follows]) if follows.any() else 0
    refuse(
        follows & ((interval <= 0) | (interval > _LONGEST_INTERVAL * usual)),
        where,
        lambda row, _: (
            f"is {interval[row]:g} after the row before, and the usual interval is "
            f"{usual:g}. If rows are missing there, begin a new episode after the gap"
        ),
    )


def _names(given: Any) -> list[str]:
    """One name, or those in lists and dicts."""
    return [str(name).strip() for name in jax.tree.leaves(given) for name in np.ravel(name)]


def _unbounded(obs: Any) -> spaces.Space:
    if isinstance(obs, dict):
        return spaces.Dict({key: _unbounded(names) for key, names in obs.items()})
    return spaces.Box(-np.inf, np.inf, (len(_names(obs)),))
