"""The hidden layers between a network's inputs and its head: ours, or the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.errors import SettingsError
from polyak.core.types import stored
from polyak.networks.layers import ACTIVATIONS, LayerNorm, Linear

TrainingKey = PRNGKeyArray | None
"""Randomness for layers such as dropout while learning. None asks for a deterministic pass."""


def split(key: TrainingKey, count: int) -> list[TrainingKey]:
    """Independent keys, or as many Nones."""
    return [None] * count if key is None else list(jax.random.split(key, count))


class MLP(eqx.Module):
    """Linear layers, each followed by an optional LayerNorm and the activation."""

    activation: str = eqx.field(static=True)
    outputs: int = eqx.field(static=True)
    layers: tuple[Linear, ...] = stored("layer")
    norms: tuple[LayerNorm, ...] = stored("norm")

    def __init__(self, inputs: int, design: "Design", key: PRNGKeyArray) -> None:
        sizes = (inputs, *design.hidden)
        keys = jax.random.split(key, len(design.hidden))
        self.layers = tuple(map(Linear, sizes, design.hidden, keys))
        self.norms = tuple(map(LayerNorm, design.hidden)) if design.layer_norm else ()
        self.activation, self.outputs = design.activation, sizes[-1]

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: TrainingKey = None
    ) -> Float[Array, "*batch outputs"]:
        for index, layer in enumerate(self.layers):
            x = self.norms[index](layer(x)) if self.norms else layer(x)
            x = ACTIVATIONS[self.activation](x)
        return x


class UserTorso(eqx.Module):
    """The user's Equinox module, which maps one example to a vector as `module(x, key=key)`."""

    rest: tuple[Any, ...] = eqx.field(static=True)
    outputs: int = eqx.field(static=True)
    arrays: Any = stored("user")

    def __init__(self, inputs: int, make: Callable[..., Any], key: PRNGKeyArray) -> None:
        module = make(inputs, key)
        _refuse_state(module)
        leaves, structure = jax.tree.flatten(module)
        # Only arrays may cross `jit`, so functions and flags move to a static field.
        self.arrays = eqx.filter(module, eqx.is_array)
        self.rest = (structure, tuple(None if eqx.is_array(x) else x for x in leaves))
        result = eqx.filter_eval_shape(module, jnp.zeros(inputs, jnp.float32), key=key)
        if getattr(result, "ndim", None) != 1:
            raise SettingsError(f"network must map one input to one vector, not to {result}.")
        self.outputs = result.shape[0]

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: TrainingKey = None
    ) -> Float[Array, "*batch outputs"]:
        structure, others = self.rest
        arrays = iter(jax.tree.leaves(self.arrays))
        module = structure.unflatten([next(arrays) if leaf is None else leaf for leaf in others])
        if key is None:
            module, key = eqx.nn.inference_mode(module), jax.random.key(0)
        rows = x.reshape(-1, x.shape[-1])
        y = jax.vmap(lambda row, k: module(row, key=k))(rows, jax.random.split(key, len(rows)))
        return y.reshape(*x.shape[:-1], -1)


def _refuse_state(module: Any) -> None:
    def is_state(node: Any) -> bool:
        return isinstance(node, eqx.nn.StateIndex)

    leaves = jax.tree.leaves(module, is_leaf=is_state)
    if any(map(is_state, leaves)):
        raise SettingsError(
            "network keeps running statistics (such as BatchNorm's), which would not reach the "
            "target network. Use LayerNorm instead."
        )
    if any(eqx.is_array(leaf) and not eqx.is_inexact_array(leaf) for leaf in leaves):
        raise SettingsError("Every array in network must be a floating-point parameter.")


Torso = MLP | UserTorso


@dataclass(frozen=True)
class Design:
    """How to make a torso."""

    hidden: tuple[int, ...]
    activation: str = "relu"
    layer_norm: bool = False
    user: Callable[..., Any] | None = None
    """`user(inputs, key)` returns the module that takes the place of the MLP."""

    def torso(self, inputs: int, key: PRNGKeyArray) -> Torso:
        """A freshly initialised torso for vectors of this length."""
        return MLP(inputs, self, key) if self.user is None else UserTorso(inputs, self.user, key)
