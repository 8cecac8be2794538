"""Drawing rows without priorities, from rings that are filled to different lengths."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from polyak.core.arrays import select_rows
from polyak.replay.ring import Layout, Ring, read


def draw_rows(
    layout: Layout,
    ring: Ring,
    first: Int[Array, " rings"],
    usable: Int[Array, " rings"],
    key: PRNGKeyArray,
    size: int,
    *,
    has_openings: bool,
    recency: float = 1.0,
) -> tuple[Int[Array, " size"], Int[Array, " size"]]:
    """The rings and positions of rows, from the `usable` ones after `first`. None is an opening.

    A ring is drawn as often as it has rows. Within it, the share of the rows that are newer than
    the drawn one is u^`recency`, for a uniform u. So a `recency` of 1 draws all rows alike.
    """
    ends = jnp.cumsum(usable)

    def draw(key: PRNGKeyArray) -> tuple[Array, Array]:
        rank = jax.random.randint(key, (size,), 0, ends[-1], jnp.int32)
        env = jnp.zeros_like(rank)
        if layout.rings > 1:
            method = "compare_all" if layout.envs <= 32 else "scan_unrolled"  # no loop
            env = jnp.searchsorted(ends, rank, side="right", method=method).astype(jnp.int32)
        if recency == 1:
            return env, (first - (ends - usable))[env] + rank
        share = jax.random.uniform(jax.random.fold_in(key, 3), (size,)) ** recency
        newer = jnp.minimum((share * usable[env]).astype(jnp.int32), usable[env] - 1)
        return env, (first + usable - 1)[env] - newer

    def is_opening(places: tuple[Array, Array]) -> Bool[Array, " batch"]:
        return read(ring.rows.age, layout.slot(*places)) < 0

    def redraw(carried: tuple) -> tuple:
        key, places = jax.random.fold_in(carried[0], 1), carried[1]
        return key, select_rows(is_opening(places), draw(key), places)

    if not has_openings:
        return draw(key)
    # A transition follows every opening, so at most half of the rows are refused, if there are
    # any: a watched loop draws before it knows.
    return jax.lax.while_loop(
        lambda carried: is_opening(carried[1]).any() & (ends[-1] > 0), redraw, (key, draw(key))
    )[1]
