"""LayerNorm's hand-written gradient."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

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
