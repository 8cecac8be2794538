"""Pink acting noise (Eberhard et al. 2023), which explores at every time scale at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

Sources = Float[Array, "envs action scales"]

# Equal shares of autoregressive noise, at time scales a factor of 4 apart, have a power spectrum
# close to 1/f. Unlike noise shaped by a Fourier transform, they need no episode length.
_MEMORY = np.exp(-1 / np.array([[[0.5, 2, 8, 32]]], np.float32))


def pink_sources(key: PRNGKeyArray, envs: int, size: int) -> Sources:
    """The state at the start of an episode, drawn from its stationary distribution."""
    return jax.random.normal(key, (envs, size, _MEMORY.size), jnp.float32)


def pink_noise(key: PRNGKeyArray, sources: Sources) -> tuple[Float[Array, "envs action"], Sources]:
    """One step's noise, which taken alone is a standard normal draw, and the next state."""
    fresh = jax.random.normal(key, sources.shape, sources.dtype)
    sources = _MEMORY * sources + np.sqrt(1 - _MEMORY**2) * fresh
    return sources.sum(-1) / _MEMORY.size**0.5, sources
