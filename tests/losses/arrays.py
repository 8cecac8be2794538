"""Literal and seeded inputs, and a comparison that does not broadcast."""

import jax.numpy as jnp
import numpy as np


def floats(values):
    return jnp.asarray(np.float32(values))


def bools(values):
    return jnp.asarray(np.array(values, bool))


def drawn(seed, *shape):
    return floats(np.random.default_rng(seed).normal(size=shape))


def assert_close(actual, expected, rtol=1e-5, atol=1e-6):
    actual, expected = np.float64(actual), np.float64(expected)
    np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False, strict=True)
