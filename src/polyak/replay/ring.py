"""Storage: one ring of rows for each environment, updated in place.

A row is addressed by its environment and its absolute position, the number of rows that
environment stored before it. Rows never change once written, so checkpoints save each once.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from polyak.core.types import Struct, stored


class Row(Struct):
    """One transition, or with leading axes many."""

    obs: Any = stored("obs")
    mask: Any = stored("mask")
    action: Any = stored("action")
    reward: Any = stored("reward")
    terminated: Any = stored("terminated")
    next_obs: Any = stored("next_obs")
    next_mask: Any = stored("next_mask")
    extras: dict[str, Any] = stored("extra")
    age: Any = stored("age", default=None)
    """Rows of the same episode before this one. Episode ends are read from the next row's age,
    not from a flag, so cutting an episode short rewrites nothing."""


class Ring(Struct):
    """All rings, laid end to end along the first axis of `rows`."""

    rows: Row = stored("rows")
    count: Int[Array, " envs"] = stored("count")
    """Rows ever stored."""
    open_rows: Int[Array, " envs"] = stored("open_rows")
    """Rows of the episode that has not ended yet."""


@dataclass(frozen=True)
class Layout:
    """The size of the rings, and the arithmetic that finds a row in them."""

    envs: int
    length: int
    dataset: int = 0
    """The length of one more ring, which holds a dataset and is never overwritten."""

    @property
    def rings(self) -> int:
        """One for each environment, and then the dataset's."""
        return self.envs + bool(self.dataset)

    @property
    def slots(self) -> int:
        """Rows in all."""
        return self.envs * self.length + self.dataset

    def length_of(self, ring: Any) -> Any:
        """The length of each of some rings."""
        if not self.dataset:
            return self.length
        return self.length + (ring == self.envs) * (self.dataset - self.length)

    def slot(self, env: Any, position: Any) -> Any:
        """Where a row is kept. Works on NumPy arrays too."""
        return env * self.length + position % self.length_of(env)

    def oldest(self, count: Any) -> Any:
        """The position of the oldest row that is still kept."""
        return (count - self.length_of(np.arange(self.rings))).clip(0)

    def locate(
        self, ring: Ring, slot: Int[Array, " batch"]
    ) -> tuple[Int[Array, " batch"], Int[Array, " batch"]]:
        """The environment and position of the row in a slot."""
        env, newest = slot // self.length, ring.count - 1
        return env, newest[env] - (newest[env] - slot) % self.length

    def slots_where(
        self, which: Bool[Array, " envs"], position: Int[Array, " envs"]
    ) -> Int[Array, " envs"]:
        """A slot for each environment; past the end, so that a write is dropped, for the rest."""
        return jnp.where(which, self.slot(jnp.arange(self.rings), position), self.slots)

    def empty(self, example: Row) -> Ring:
        """Rings for rows like `example`, which has one for each environment."""
        counter = jnp.zeros(self.rings, jnp.int32)
        rows = jax.tree.map(
            lambda x: jnp.zeros((self.slots, *x.shape[1:]), x.dtype), example.replace(age=counter)
        )
        return Ring(rows, counter, counter)

    def append(self, ring: Ring, row: Row, valid: Bool[Array, " envs"]) -> Ring:
        """Add one row to each ring where `valid` holds."""
        rows = write(ring.rows, self.slots_where(valid, ring.count), row)
        return Ring(rows, ring.count + valid, ring.open_rows + (valid & (row.age >= 0)))


def write(columns: Any, slots: Int[Array, " rows"], values: Any) -> Any:
    """Set rows of every column. Slots past the end are skipped."""
    return jax.tree.map(lambda column, x: column.at[slots].set(x, mode="drop"), columns, values)


def read(columns: Any, slots: Int[Array, "*batch"]) -> Any:
    """Rows of every column. The compiler drops the reads of columns that nobody uses."""
    return jax.tree.map(lambda x: x.at[slots].get(mode="promise_in_bounds"), columns)
