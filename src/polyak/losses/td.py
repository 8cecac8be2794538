"""Bootstrapped targets and the losses on their errors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def td_target(
    *,
    reward: Float[Array, "*#batch"],
    discount: Float[Array, "*#batch"],
    next_value: Float[Array, "*#batch"],
) -> Float[Array, "*batch"]:
    """y = r + g·v', with no gradient. Where g = 0 it is exactly r, even if v' is not finite."""
    return jax.lax.stop_gradient(reward + jnp.where(discount == 0, 0.0, discount * next_value))


def lambda_returns(
    *,
    reward: Float[Array, "*batch time"],
    discount: Float[Array, "*batch time"],
    next_value: Float[Array, "*batch time"],
    trace: Float[Array, "*batch time"] | float,
) -> Float[Array, "*batch time"]:
    """Gₜ = rₜ + gₜ·((1 − λₜ)·v'ₜ + λₜ·Gₜ₊₁), with no gradient. The last step bootstraps fully.

    `trace` is λ. Set it to 0 at a time limit: that cuts the trace and keeps the bootstrap.
    """

    def earlier(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        r, g, v, λ = step
        result = td_target(reward=r, discount=g, next_value=(1 - λ) * v + λ * later)
        return result, result

    columns = (reward, discount, next_value, jnp.broadcast_to(trace, reward.shape))
    by_time = tuple(jnp.moveaxis(column, -1, 0) for column in columns)
    _, returns = jax.lax.scan(earlier, next_value[..., -1], by_time, reverse=True)
    return jnp.moveaxis(returns, 0, -1)


def huber(error: Float[Array, "*batch"], threshold: float | None) -> Float[Array, "*batch"]:
    """½δ² up to |δ| = threshold and linear beyond; ½δ² everywhere for None."""
    if threshold is None:
        return 0.5 * error**2
    size = jnp.abs(error)
    return jnp.where(size <= threshold, 0.5 * error**2, threshold * (size - 0.5 * threshold))


def weighted_td_loss(
    error: Float[Array, "*batch"],
    *,
    weight: Float[Array, "*#batch"],
    threshold: float | None,
    clip_after_weighting: bool = False,
) -> Float[Array, "*batch"]:
    """w·Huber(δ), whose gradient is w·clip(δ); or the loss whose gradient is clip(w·δ)."""
    if clip_after_weighting:
        return huber(weight * error, threshold) / jnp.where(weight > 0, weight, 1.0)
    return weight * huber(error, threshold)


def masked_mean(
    values: Float[Array, "*batch"], mask: Bool[Array, "*#batch"] | None
) -> Float[Array, ""]:
    """The mean of the values where `mask` holds, and 0 if it holds nowhere."""
    if mask is None:
        return values.mean()
    mask = jnp.broadcast_to(mask, values.shape)
    return jnp.where(mask, values, 0.0).sum() / jnp.maximum(mask.sum(), 1)
