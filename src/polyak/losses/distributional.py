"""Returns as distributions: probabilities on fixed atoms, or the positions of quantiles."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def categorical_projection(
    *,
    values: Float[Array, "*batch values"],
    probabilities: Float[Array, "*batch values"],
    support: Float[Array, " atoms"],
) -> Float[Array, "*batch atoms"]:
    """Share each value's probability between the two nearest atoms (Bellemare et al. 2017).

    The atoms are evenly spaced, and a value beyond them counts as the last. Each atom takes its
    share by its distance, so nothing is lost when a value falls exactly on one.
    """
    last = len(support) - 1
    position = jnp.clip((values - support[0]) / (support[-1] - support[0]) * last, 0, last)
    atom = jnp.expand_dims(jnp.arange(last + 1, dtype=values.dtype), range(values.ndim))
    share = jnp.maximum(1 - jnp.abs(position[..., None] - atom), 0)
    return (probabilities[..., None] * share).sum(-2)


def quantile_weights(
    error: Float[Array, "*batch quantiles samples"],
) -> Float[Array, "*batch quantiles samples"]:
    """|τᵢ − 1{δ < 0}|, for δ = sample − quantile i and τᵢ = (i + ½)/N (Dabney et al. 2018).

    Times |δ|, or a Huber loss of δ, it is the loss that the τᵢ-quantile of the samples minimises.
    """
    count = error.shape[-2]
    level = (jnp.arange(count, dtype=error.dtype)[:, None] + 0.5) / count
    level = jnp.expand_dims(level, range(error.ndim - 2))
    return jnp.where(error < 0, 1 - level, level)


def without_largest(
    values: Float[Array, "*batch values"], count: int
) -> Float[Array, "*batch kept"]:
    """All but the `count` largest of each row, in rising order (Kuznetsov et al. 2020)."""
    return -jax.lax.top_k(-values, values.shape[-1] - count)[0]
