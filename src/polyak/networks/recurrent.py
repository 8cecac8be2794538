"""Recurrent cells. Each takes single steps while acting, and runs along sequences while learning."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from polyak.core.types import stored
from polyak.networks.layers import Linear

States = Float[Array, "*batch size"]
Gates = Float[Array, "*batch 3*size"]


class GRU(eqx.Module):
    """The gated recurrent unit (Cho et al. 2014), with the reset gate applied after the product.

    The units start with time constants from 1 to `span` steps (Tallec and Ollivier 2018). So a
    gradient reaches that far back from the first update on.
    """

    inputs: Linear = stored("inputs")
    weight: Float[Array, "size 3*size"] = stored("weight")

    def __init__(self, inputs: int, size: int, span: int, key: PRNGKeyArray) -> None:
        inputs_key, weight_key, span_key = jax.random.split(key, 3)
        layer = Linear(inputs, 3 * size, inputs_key)
        keeping = jax.random.uniform(span_key, (size,), jnp.float32) * jnp.log(span)
        self.inputs = eqx.tree_at(lambda x: x.bias, layer, layer.bias.at[:size].set(keeping))
        self.weight = Linear(size, 3 * size, weight_key).weight

    @property
    def state_shape(self) -> tuple[int, ...]:
        """The shape of one state. In an ensemble it has an axis for the members."""
        return self.weight.shape[:-1]

    def step(self, state: States, x: Float[Array, "*batch inputs"]) -> States:
        """The state after one more input."""
        return _gated(self.inputs(x), state @ self.weight, state)

    def along(
        self, x: Float[Array, "time sequences inputs"], starts: Bool[Array, "time sequences"]
    ) -> Float[Array, "time sequences size"]:
        """The state after each input. It is zeros before the first, and before each of `starts`."""
        return _unrolled(self.weight, self.inputs(x), (~starts)[..., None].astype(x.dtype))


def _gated(of_input: Gates, of_state: Gates, state: States) -> States:
    (keep, reset, new), (keep_h, reset_h, new_h) = (
        jnp.split(x, 3, axis=-1) for x in (of_input, of_state)
    )
    candidate = jnp.tanh(new + _sigmoid(reset + reset_h) * new_h)
    return candidate + _sigmoid(keep + keep_h) * (state - candidate)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)  # on a CPU, quicker than an exponential and a division


# A loop in XLA pays for each operation on each step. So the gradient is written by hand, with all
# that does not depend on the next step worked out for the whole sequence at once.


@jax.custom_vjp
def _unrolled(weight: Array, of_inputs: Gates, goes_on: Float[Array, "*batch 1"]) -> States:
    def step(state: States, now: tuple[Array, Array]) -> tuple[States, States]:
        state = now[1] * state
        state = _gated(now[0], state @ weight, state)
        return state, state

    first = jnp.zeros((of_inputs.shape[1], len(weight)), weight.dtype)
    return jax.lax.scan(step, first, (of_inputs, goes_on))[1]


def _forward(weight: Array, of_inputs: Gates, goes_on: Array) -> tuple[States, tuple]:
    states = _unrolled(weight, of_inputs, goes_on)
    return states, (weight, of_inputs, goes_on, states)


def _backward(kept: tuple, grad: States) -> tuple[Array, Gates, None]:
    weight, of_inputs, goes_on, states = kept
    before = goes_on * jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    # Each unit's gates touch that unit alone, so one backward pass gives all their slopes.
    _, slopes_of = jax.vjp(_gated, of_inputs, before @ weight, before)
    by_input, by_product, by_state = slopes_of(jnp.ones_like(states))
    transposed = weight.T

    def step(later: States, now: tuple[Array, ...]) -> tuple[States, States]:
        total = now[0] + later
        return now[1] * total + (now[2] * jnp.tile(total, 3)) @ transposed, total

    slopes = (grad, goes_on * by_state, goes_on * by_product)
    totals = jnp.tile(jax.lax.scan(step, jnp.zeros_like(grad[0]), slopes, reverse=True)[1], 3)
    return jnp.tensordot(before, by_product * totals, ((0, 1), (0, 1))), by_input * totals, None


_unrolled.defvjp(_forward, _backward)


class MinGRU(eqx.Module):
    embed: Linear = stored("embed")
    inputs: Linear = stored("inputs")

    def __init__(self, inputs: int, size: int, span: int, key: PRNGKeyArray) -> None:
        inputs_key, embed_key, span_key = jax.random.split(key, 3)
        self.embed = Linear(inputs, 32, embed_key)
        layer = Linear(32, 2 * size, inputs_key)
        keeping = jax.random.uniform(span_key, (size,), jnp.float32) * jnp.log(span)
        self.inputs = eqx.tree_at(lambda x: x.bias, layer, layer.bias.at[:size].set(keeping))

    @property
    def state_shape(self) -> tuple[int, ...]:
        return (*self.inputs.bias.shape[:-1], self.inputs.bias.shape[-1] // 2)

    def _terms(self, x):
        keep, new = jnp.split(self.inputs(jax.nn.relu(self.embed(x))), 2, -1)
        keep = _sigmoid(keep)
        return keep, (1 - keep) * new

    def step(self, state, x):
        a, b = self._terms(x)
        return a * state + b

    def along(self, x, starts):
        a, b = self._terms(x)
        return jax.lax.scan(lambda h, n: (n[0] * h + n[1],) * 2, jnp.zeros_like(b[0]), (a * (~starts)[..., None], b))[1]


CELLS = {"gru": GRU, "mingru": MinGRU}
