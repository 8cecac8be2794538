"""Diagonal Gaussians, plain and squashed by tanh."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Vectors = Float[Array, "*#batch action"]


def _log_density(noise: Vectors, log_std: Vectors) -> Vectors:
    return -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)


def gaussian_log_prob(
    sample: Vectors, *, mean: Vectors, log_std: Vectors
) -> Float[Array, "*batch"]:
    """log N(u; μ, σ), summed over the action's dimensions."""
    return _log_density((sample - mean) * jnp.exp(-log_std), log_std).sum(-1)


def squashed_gaussian(
    *, mean: Vectors, log_std: Vectors, noise: Vectors
) -> tuple[Vectors, Float[Array, "*batch"]]:
    """a = tanh(μ + σξ) and log π(a), for standard normal noise ξ.

    The correction log(1 − tanh² u) is computed as 2·(log 2 − u − softplus(−2u)), which is exact
    where tanh has saturated and needs no small constant.
    """
    u = mean + jnp.exp(log_std) * noise
    correction = 2 * (math.log(2) - u - jax.nn.softplus(-2 * u))
    return jnp.tanh(u), (_log_density(noise, log_std) - correction).sum(-1)
