"""Prioritised replay (Schaul et al. 2016)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from polyak.core.algorithm import Prioritization
from polyak.core.arrays import ramp
from polyak.core.types import Struct, stored
from polyak.replay import tree


class Priorities(Struct):
    """Priorities with their exponent already applied. A slot at zero is never drawn."""

    sums: tree.Tree = stored("sum")
    minima: tree.Tree | None = stored("min")
    largest: Float[Array, ""] = stored("largest")


@dataclass(frozen=True)
class Prioritizer:
    """Keeps the priorities of `slots` rows and draws by them."""

    settings: Prioritization
    slots: int

    def init(self) -> Priorities:
        """No row can be drawn yet."""
        over_buffer = self.settings.normalize_over == "buffer"
        minima = tree.empty(self.slots, jnp.inf) if over_buffer else None
        return Priorities(tree.empty(self.slots, 0.0), minima, jnp.float32(1))

    def admit(
        self, state: Priorities, slots: Int[Array, " rows"], usable: Bool[Array, " rows"] | bool
    ) -> Priorities:
        """Give new rows the largest priority so far, or none while they are not usable."""
        return self._assign(state, slots, jnp.where(usable, state.largest, jnp.zeros(len(slots))))

    def revise(
        self, state: Priorities, slots: Int[Array, " batch"], errors: Float[Array, "batch ..."]
    ) -> Priorities:
        """Write back the TD errors of a batch."""
        size = jnp.abs(errors).reshape(len(slots), -1).mean(-1)
        size = jnp.maximum(size + self.settings.epsilon, self.settings.floor)
        priority = size**self.settings.exponent
        state = state.replace(largest=jnp.maximum(state.largest, priority.max()))
        return self._assign(state, slots, priority)

    def draw(
        self, state: Priorities, key: PRNGKeyArray, count: int, steps: Int[Array, ""]
    ) -> tuple[Int[Array, " count"], Float[Array, " count"]]:
        """Slots and their importance weights (size·P)^−β, over the largest such weight."""
        slots, priority = tree.draw(state.sums, key, count)
        if not self.settings.weighted:
            return slots, jnp.ones_like(priority)
        least = priority.min() if state.minima is None else state.minima[-1].min()
        beta = ramp(self.settings.beta_start, 1.0, self.settings.beta_steps, steps)
        return slots, (least / priority) ** beta

    def _assign(self, state: Priorities, slots: Array, priority: Array) -> Priorities:
        index = jnp.where(slots < self.slots, slots, -1)
        state = state.replace(sums=tree.assign(state.sums, index, priority, jnp.sum))
        if state.minima is None:
            return state
        drawable = jnp.where(priority > 0, priority, jnp.inf)
        return state.replace(minima=tree.assign(state.minima, index, drawable, jnp.min))
