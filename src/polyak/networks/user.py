"""The user's own Equinox modules, which take one example, as parts that take batches."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.errors import SettingsError
from polyak.core.types import stored
from polyak.networks.layers import TrainingKey


class UserModule(eqx.Module):
    """A module that maps one example to a vector as `module(x, key=key)`.

    Args:
        module: The user's.
        example: One input: an array, or a dict of arrays.
        setting: The setting that it came from, for messages.
    """

    rest: tuple[Any, ...] = eqx.field(static=True)
    rank: int = eqx.field(static=True)
    outputs: int = eqx.field(static=True)
    arrays: Any = stored("")

    def __init__(self, module: Callable, example: Any, setting: str, key: PRNGKeyArray) -> None:
        _refuse_state(module, setting)
        leaves, structure = jax.tree.flatten(module)
        # Only arrays may cross `jit`, so functions and flags move to a static field.
        self.arrays = eqx.filter(module, eqx.is_array)
        self.rest = (structure, tuple(None if eqx.is_array(x) else x for x in leaves))
        self.rank = jax.tree.leaves(example)[0].ndim
        result = eqx.filter_eval_shape(module, example, key=key)
        if getattr(result, "ndim", None) != 1:
            raise SettingsError(f"{setting} must map one input to one vector, not to {result}.")
        self.outputs = result.shape[0]

    def __call__(self, x: Any, key: TrainingKey) -> Float[Array, "*batch outputs"]:
        structure, others = self.rest
        arrays = iter(jax.tree.leaves(self.arrays))
        module = structure.unflatten([next(arrays) if leaf is None else leaf for leaf in others])
        if key is None:
            module, key = eqx.nn.inference_mode(module), jax.random.key(0)
        first = jax.tree.leaves(x)[0]
        batch = first.shape[: first.ndim - self.rank]
        rows = jax.tree.map(lambda y: y.reshape(-1, *y.shape[len(batch) :]), x)
        y = jax.vmap(lambda row, k: module(row, key=k))(
            rows, jax.random.split(key, math.prod(batch))
        )
        return y.reshape(*batch, -1)


def _refuse_state(module: Any, setting: str) -> None:
    def is_state(node: Any) -> bool:
        return isinstance(node, eqx.nn.StateIndex)

    leaves = jax.tree.leaves(module, is_leaf=is_state)
    if any(map(is_state, leaves)):
        raise SettingsError(
            f"{setting} keeps running statistics (such as BatchNorm's), which would not reach the "
            "target network. Use LayerNorm instead."
        )
    if any(eqx.is_array(x) and not jnp.issubdtype(x.dtype, jnp.inexact) for x in leaves):
        raise SettingsError(f"Every array in {setting} must be a floating-point parameter.")
