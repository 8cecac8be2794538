"""Pieces of the TD3 and SAC updates."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def smoothed_action(
    action: Float[Array, "*batch action"],
    *,
    noise: Float[Array, "*batch action"],
    std: float,
    clip: float,
) -> Float[Array, "*batch action"]:
    """clip(a + clip(σξ, ±c), ±1), for standard normal noise ξ (Fujimoto et al. 2018)."""
    return jnp.clip(action + jnp.clip(std * noise, -clip, clip), -1.0, 1.0)


def temperature_loss(
    log_alpha: Float[Array, ""],
    *,
    log_prob: Float[Array, "*batch"],
    target_entropy: Float[Array, "*batch"] | float,
) -> Float[Array, ""]:
    """−log α · mean sg(log π + H*): α rises while the entropy is below its target."""
    return -log_alpha * jax.lax.stop_gradient(log_prob + target_entropy).mean()
