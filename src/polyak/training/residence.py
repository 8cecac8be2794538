"""How a run's state lies on the device between calls, and the host's way in and out of it."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from polyak.core.packing import Packed, Packer
from polyak.replay.ring import Row
from polyak.training.compiler import Compiler
from polyak.training.engine import Counters, RunState
from polyak.training.placement import Placement


class Resident(NamedTuple):
    """A packed `RunState`, in the parts that the host reads apart.

    When seeds train side by side, every array has a leading axis for them.
    """

    weights: Packed
    gauges: Packed
    """The counters, and the metrics' totals."""
    rest: Packed
    rows: list[Any]


class Residence:
    """Holds `state`. All but replay's rows is small, and is copied with no program to compile."""

    def __init__(self, template: RunState, placement: Placement, compiler: Compiler) -> None:
        self.state: Resident
        self._placement = placement
        self._weights, self._gauges, self._rest = map(Packer, _split(template))
        self._rows = jax.tree.structure(template.replay.ring.rows)
        self._gather = placement.program(compiler, "gather", self._gathered)
        self._scatter = placement.program(compiler, "scatter", self._scattered, donate=True)
        for name in ("_small", "clear_totals", "write", "read_rows", "write_rows"):
            setattr(self, name, placement.everywhere(name, getattr(self, name)))

    def pack(self, state: RunState, xp: Any = jax.numpy) -> Resident:
        """One seed's state, packed."""
        packers = zip((self._weights, self._gauges, self._rest), _split(state), strict=True)
        weights, gauges, rest = (packer.pack(part, xp) for packer, part in packers)
        return Resident(weights, gauges, rest, jax.tree.leaves(state.replay.ring.rows))

    def unpack(self, packed: Resident) -> RunState:
        """The reverse of `pack`."""
        counters, totals = self._gauges.unpack(packed.gauges)
        rows = jax.tree.unflatten(self._rows, packed.rows) if packed.rows else None
        return with_rows(self._rest.unpack(packed.rest), rows).replace(
            weights=self._weights.unpack(packed.weights), counters=counters, totals=totals
        )

    def weights(self, member: int) -> Packed:
        """A NumPy copy of the weights, packed as a policy takes them."""
        return self._copy(self._small().weights, member)

    def gauges(self, member: int) -> tuple[Counters, np.ndarray]:
        """The counters, and the metrics' totals."""
        return self._gauges.unpack(self._copy(self._small().gauges, member))

    def clear_totals(self) -> None:
        """Start the metrics' next averages."""
        counters, totals = self.state.gauges
        zeros = self._placement.put(np.zeros(totals.shape, totals.dtype))
        self.state = self.state._replace(gauges=[counters, zeros])

    def read(self, member: int) -> RunState:
        """The state without the rows of replay, in NumPy arrays."""
        return self.unpack(self._copy(self._small(), member))

    def write(self, member: int, state: RunState) -> None:
        """The reverse of `read`."""

        def put(old: Array, new: np.ndarray) -> Array:
            whole = np.array(old)
            whole[self._at(member)] = new
            return self._placement.put(whole)

        small = jax.tree.map(put, self._small(), self.pack(state, np))
        self.state = small._replace(rows=self.state.rows)

    def read_rows(self, member: int, slots: np.ndarray) -> Row:
        """Rows of replay. Every call must ask for as many."""
        _, rows = self._gather(self.state.rows, np.int32(member), slots)
        return jax.tree.unflatten(self._rows, jax.device_get(rows))

    def write_rows(self, member: int, slots: np.ndarray, rows: Row) -> None:
        """The reverse of `read_rows`. Slots past the end are skipped."""
        columns, _ = self._scatter(self.state.rows, np.int32(member), slots, jax.tree.leaves(rows))
        self.state = self.state._replace(rows=jax.block_until_ready(columns))

    def _small(self) -> Resident:
        return self._placement.readable(self.state._replace(rows=[]))

    def _at(self, member: Any, *index: Any) -> tuple:
        return (member, *index, ...) if self._placement.members > 1 else (*index, ...)

    def _copy(self, arrays: Any, member: int) -> Any:
        return jax.tree.map(lambda x: np.array(np.asarray(x)[self._at(member)]), arrays)

    def _gathered(self, columns: list[Array], member: Array, slots: Array) -> tuple[None, list]:
        return None, [column[self._at(member, slots)] for column in columns]

    def _scattered(self, columns: list, member: Array, slots: Array, rows: list) -> tuple:
        at = self._at(member, slots)
        return [x.at[at].set(new, mode="drop") for x, new in zip(columns, rows, strict=True)], None


def with_rows(state: RunState, rows: Any) -> RunState:
    """The state with other rows of replay, or with None."""
    ring = state.replay.ring.replace(rows=rows)
    return state.replace(replay=state.replay.replace(ring=ring))


def _split(state: RunState) -> tuple[Any, Any, Any]:
    rest = with_rows(state, None).replace(weights=None, counters=None, totals=None)
    return state.weights, (state.counters, state.totals), rest
