"""The recurrent cell. It takes single steps while acting, and runs along sequences in learning."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from polyak.core.types import stored
from polyak.kernels import library
from polyak.kernels.recurrent import gru_pass
from polyak.networks.layers import Linear

States = Float[Array, "*batch size"]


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
        rows, first = x.reshape(1, -1, x.shape[-1]), state.reshape(-1, state.shape[-1])
        return self._run(rows, first, jnp.ones(rows.shape[:2], x.dtype)).reshape(state.shape)

    def along(
        self, x: Float[Array, "time sequences inputs"], starts: Bool[Array, "time sequences"]
    ) -> Float[Array, "time sequences size"]:
        """The state after each input. It is zeros before the first, and before each of `starts`."""
        first = jnp.zeros((x.shape[1], len(self.weight)), x.dtype)
        return self._run(x, first, (~starts).astype(x.dtype))

    def _run(self, x: Array, first: Array, goes_on: Array) -> Array:
        arrays = (x, first, self.inputs.weight, self.inputs.bias, self.weight, goes_on)
        kernels = library.current(*arrays)
        return gru_pass(kernels, arrays, reference=_on_xla) if kernels else _on_xla(*arrays)


def _on_xla(
    x: Float[Array, "time sequences inputs"],
    first: Float[Array, "sequences size"],
    input_weight: Float[Array, "inputs 3*size"],
    bias: Float[Array, " 3*size"],
    weight: Float[Array, "size 3*size"],
    goes_on: Float[Array, "time sequences"],
) -> Float[Array, "time sequences size"]:
    def step(state: States, now: tuple[Array, Array]) -> tuple[States, States]:
        state = now[1][:, None] * state
        keep, reset, new = jnp.split(now[0], 3, axis=-1)
        keep_h, reset_h, new_h = jnp.split(state @ weight, 3, axis=-1)
        candidate = jnp.tanh(new + jax.nn.sigmoid(reset + reset_h) * new_h)
        state = candidate + jax.nn.sigmoid(keep + keep_h) * (state - candidate)
        return state, state

    if x.shape[0] == 1:  # with no loop, which an exported policy could not have
        return step(first, (x[0] @ input_weight + bias[None], goes_on[0]))[0][None]
    return jax.lax.scan(step, first, (x @ input_weight + bias[None, None], goes_on))[1]
