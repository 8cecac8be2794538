"""Layers that take whole batches, with weights laid out as `x @ weight`."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.types import stored

Rows = Float[Array, "rows size"]
Row = Float[Array, " size"]

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "elu": jax.nn.elu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
}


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
        return _normalised(x.reshape(-1, x.shape[-1]), self.scale, self.bias).reshape(x.shape)


# On a CPU, XLA sums along an axis in two slow kernels, and multiplies by a vector in one quick one.
# So the layer's sums are written as products, and its gradient by hand, which needs fewer of them.


@jax.custom_vjp
def _normalised(x: Rows, scale: Row, bias: Row) -> Rows:
    return _forward(x, scale, bias)[0]


def _forward(x: Rows, scale: Row, bias: Row) -> tuple[Rows, tuple[Array, ...]]:
    centred = x - _row_means(x, jnp.ones_like(scale))
    inverse_std = jax.lax.rsqrt(_row_means(centred**2, jnp.ones_like(scale)) + 1e-5)
    unit = centred * inverse_std
    return unit * scale[None] + bias[None], (unit, inverse_std, scale)


def _backward(kept: tuple[Array, ...], grad: Rows) -> tuple[Rows, Row, Row]:
    unit, inverse_std, scale = kept
    along_unit, ones = grad * unit, jnp.ones(len(grad), grad.dtype)
    of_x = grad * scale[None] - _row_means(grad, scale) - unit * _row_means(along_unit, scale)
    return inverse_std * of_x, _product(ones, along_unit), _product(ones, grad)


def _row_means(x: Rows, weight: Row) -> Float[Array, "rows 1"]:
    return _product(x, weight / len(weight))[:, None]


_product = partial(jnp.dot, precision="highest")  # a GPU would otherwise round to 10 bits
_normalised.defvjp(_forward, _backward)
