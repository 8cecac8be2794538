"""Sums and minima over millions of priorities, updated and sampled in O(log n).

A parent is always recomputed from its children, never adjusted by a difference, so float32
rounding cannot build up. The tree is wide because a level costs about the same whatever its
width, and five levels hold a million leaves.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

WIDTH = 16

Tree = tuple[Float[Array, "_ 16"], ...]
"""Levels from the leaves up. Each row of a level holds the children of one node of the next."""


def empty(leaves: int, value: float) -> Tree:
    """A tree with every node at `value`: 0 for sums, ∞ for minima."""
    levels: list[Array] = []
    while not levels or leaves > 1:
        leaves = -(-leaves // WIDTH)
        levels.append(jnp.full((leaves, WIDTH), value, jnp.float32))
    return tuple(levels)


def assign(
    tree: Tree, index: Int[Array, " rows"], values: Float[Array, " rows"], combine: Callable
) -> Tree:
    """Set leaves, and each ancestor to `combine` of its children.

    Negative indices are skipped. Of several values for one leaf, the largest is kept.
    """
    skip = index < 0
    levels: list[Array] = []
    for level in tree:
        index, child = jnp.divmod(index, WIDTH)
        nodes = (jnp.where(skip, len(level), index), child)
        level = level.at[nodes].set(values, mode="drop")
        if not levels:  # which of several values `set` keeps is not defined
            level = level.at[nodes].max(values, mode="drop")
        levels.append(level)
        values = combine(level[index], axis=-1)
    return tuple(levels)


def draw(
    sums: Tree, key: PRNGKeyArray, count: int
) -> tuple[Int[Array, " count"], Float[Array, " count"]]:
    """Leaves drawn in proportion to their values, and those values. Never a leaf of zero."""
    # A fresh number for each level: one float32 has too few bits to choose among a million.
    fractions = jax.random.uniform(key, (len(sums), count, 1), jnp.float32)
    index = jnp.zeros(count, jnp.int32)
    for level, fraction in zip(reversed(sums), fractions, strict=True):
        # The one read of each level. XLA would otherwise repeat it inside later fusions, could
        # not tell that they come before the next write, and would copy the whole tree.
        children = jax.lax.optimization_barrier(level[index])
        reach = jnp.where(children > 0, jnp.cumsum(children, axis=-1), -1.0)
        child = jnp.argmax(reach >= fraction * reach.max(-1, keepdims=True), axis=-1)
        index = index * WIDTH + child.astype(jnp.int32)
    return index, children[jnp.arange(count), child]
