"""LayerNorm's hand-written gradient, and pink noise."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polyak.agents.continuous.noise import pink_noise, pink_sources
from polyak.networks.layers import LayerNorm


def test_layer_norm_and_its_gradients_are_those_of_equinox():
    random = np.random.default_rng(0)
    x, weights = jnp.asarray(random.normal(3, 2, (2, 4, 3, 5)), jnp.float32)
    scale, bias = jnp.asarray(random.normal(size=(2, 5)), jnp.float32)

    def ours(x, scale, bias):
        return eqx.tree_at(lambda n: (n.scale, n.bias), LayerNorm(5), (scale, bias))(x)

    def theirs(x, scale, bias):
        layer = eqx.tree_at(lambda n: (n.weight, n.bias), eqx.nn.LayerNorm(5), (scale, bias))
        return jax.vmap(jax.vmap(layer))(x)

    def results(layer):
        y, pull_back = jax.vjp(layer, x, scale, bias)
        return y, *pull_back(weights)

    for found, expected in zip(
        *(jax.jit(results, static_argnums=0)(f) for f in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_pink_noise_is_standard_normal_from_the_start_and_its_power_falls_as_one_over_f():
    first, *keys = jax.random.split(jax.random.key(0), 513)
    noise = jax.lax.scan(
        lambda sources, key: pink_noise(key, sources)[::-1],
        pink_sources(first, 1000, 2),
        jnp.stack(keys),
    )[1]
    noise = np.asarray(noise).reshape(512, -1)
    assert noise[[0, 1, -1]].std(1) == pytest.approx([1] * 3, abs=0.06)
    power = (np.abs(np.fft.rfft(noise, axis=0)) ** 2).mean(1)
    band = np.arange(4, 128)
    assert np.polyfit(np.log(band), np.log(power[band]), 1)[0] == pytest.approx(-1, abs=0.15)
