"""Layers that take whole batches, with weights laid out as `x @ weight`."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.types import stored

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "elu": jax.nn.elu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
}


def _like(vector: Float[Array, " size"], x: Float[Array, "*batch size"]) -> Array:
    return jnp.broadcast_to(vector, x.shape)


class Linear(eqx.Module):
    """An affine map, initialised uniformly within ±1/√inputs as in the papers' own code."""

    weight: Float[Array, "inputs outputs"] = stored("weight")
    bias: Float[Array, " outputs"] = stored("bias")

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray, gain: float = 1.0) -> None:
        bound = gain / inputs**0.5
        drawn = jax.random.uniform(key, (inputs + 1, outputs), jnp.float32, -bound, bound)
        self.weight, self.bias = drawn[:-1], drawn[-1]

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        y = (x.reshape(-1, x.shape[-1]) @ self.weight) + self.bias[None]
        return y.reshape(*x.shape[:-1], -1)


class LayerNorm(eqx.Module):
    """Normalises each example over its features (Ba et al. 2016)."""

    scale: Float[Array, " size"] = stored("scale")
    bias: Float[Array, " size"] = stored("bias")

    def __init__(self, size: int) -> None:
        self.scale, self.bias = jnp.ones(size, jnp.float32), jnp.zeros(size, jnp.float32)

    def __call__(self, x: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
        centred = x - x.mean(-1, keepdims=True)
        unit = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return unit * _like(self.scale, x) + _like(self.bias, x)
