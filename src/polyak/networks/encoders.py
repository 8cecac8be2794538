"""From any observation, and with memory from those before it, to one vector."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.history import History, Recurrent
from polyak.core.types import InputPart, Inputs, Spec, stored
from polyak.networks.convolution import Convolution
from polyak.networks.layers import Linear, TrainingKey
from polyak.networks.recurrent import GRU
from polyak.networks.torsos import Design
from polyak.networks.user import UserModule

# (filters, kernel, stride) of each layer, by the shortest side that the stack can take.
_STACKS = {
    36: ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
    16: ((16, 4, 2), (32, 3, 2)),
    1: ((16, 3, 1),),  # Young and Tian 2019, for MinAtar
}
_USER, _CELL = 2**31 - 1, 2**31 - 2  # for their keys. The images' are numbered from 0


class Features(eqx.Module):
    """One step's inputs as a vector. For a plain vector it is the identity.

    Images pass through convolutions, unless the user's encoder takes the whole observation.
    """

    outputs: int = eqx.field(static=True)
    parts: tuple[InputPart, ...] = eqx.field(static=True)
    is_policy: bool = eqx.field(static=True)
    stacks: tuple[tuple[Convolution, ...], ...] = stored("image")
    user: UserModule | None = stored("user")

    def __init__(self, spec: Spec, design: Design, key: PRNGKeyArray) -> None:
        self.parts, self.is_policy = spec.parts, design.is_policy
        blank = jnp.zeros(spec.features, jnp.float32)
        inputs = (blank, *(jnp.zeros(shape, jnp.float32) for shape in spec.images))
        if design.encoder is None:
            vector, *images = self._visible(inputs)
            built = [_stack(x.shape, jax.random.fold_in(key, i)) for i, x in enumerate(images)]
            self.stacks, self.user = tuple(stack for stack, _ in built), None
            self.outputs = len(vector) + sum(size for _, size in built)
        else:
            (example, rest), key = self._by_name(inputs), jax.random.fold_in(key, _USER)
            module = design.encoder(jax.tree.map(jnp.shape, example), key)
            self.stacks, self.user = (), UserModule(module, example, "encoder", key)
            self.outputs = self.user.outputs + len(rest)

    def __call__(self, obs: Inputs, key: TrainingKey) -> Float[Array, "*batch outputs"]:
        inputs = obs if isinstance(obs, tuple) else (obs,)
        if self.user is not None:
            named, rest = self._by_name(inputs)
            key = None if key is None else jax.random.fold_in(key, _USER)
            return jnp.concatenate([self.user(named, key), rest], -1)
        vector, *images = self._visible(inputs)
        features = [vector]
        for stack, image in zip(self.stacks, images, strict=True):
            x = image.reshape(-1, *image.shape[-3:])
            for layer in stack:
                x = layer(x)
            features.append(x.reshape(*vector.shape[:-1], -1))
        return jnp.concatenate(features, -1)

    def _visible(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """The vector and the images, without the parts that this network may not see."""
        if not (self.is_policy and any(part.critic_only for part in self.parts)):
            return inputs
        arrays, rest = self._split(inputs)
        vector = jnp.concatenate([*(x for part, x in arrays if not part.is_image), rest], -1)
        return vector, *(x for part, x in arrays if part.is_image)

    def _by_name(self, inputs: tuple[Array, ...]) -> tuple[Any, Array]:
        """The observation as the user's encoder takes it, and the previous action."""
        arrays, rest = self._split(inputs)
        named = {part.name: x.reshape(*rest.shape[:-1], *part.shape) for part, x in arrays}
        return named.get("", named), rest

    def _split(self, inputs: tuple[Array, ...]) -> tuple[list[tuple[InputPart, Array]], Array]:
        """The parts that this network may see, and the end of the vector that is in no part."""
        vector, *images = inputs
        sizes = [math.prod(part.shape) for part in self.parts if not part.is_image]
        *pieces, rest = jax.lax.split(
            vector, [*sizes, vector.shape[-1] - sum(sizes)], vector.ndim - 1
        )
        pairs = zip(self.parts, pieces + images, strict=True)
        return [(part, x) for part, x in pairs if not (self.is_policy and part.critic_only)], rest


class Encoder(Recurrent):
    """A step's features. With memory, the cell's state after that step follows them.

    So the current observation also bypasses the cell (Ni et al. 2022).
    """

    outputs: int = eqx.field(static=True)
    features: Features = stored("")
    cell: GRU | None = stored("memory")
    state: Float[Array, "*members envs size"] | None = stored("state")
    """Only while acting: the cell's state before this step."""

    def __init__(self, spec: Spec, design: Design, key: PRNGKeyArray) -> None:
        self.features, self.cell, self.state = Features(spec, design, key), None, None
        self.outputs = self.features.outputs
        if memory := design.memory:
            key = jax.random.fold_in(key, _CELL)
            self.cell = GRU(self.outputs, memory.size, memory.span, key)
            self.outputs += memory.size

    def __call__(self, obs: Inputs, key: TrainingKey = None) -> Float[Array, "*batch outputs"]:
        x = self.features(obs.now if isinstance(obs, History) else obs, key)
        if self.cell is None:
            return x
        before = self._recalled(self.cell, obs) if isinstance(obs, History) else self.state
        assert before is not None, "a network with memory was called without its state"
        return jnp.concatenate([x, self.cell.step(before, x)], -1)

    @property
    def state_shape(self) -> tuple[int, ...] | None:
        return None if self.cell is None else self.cell.state_shape

    def holding(self, state: Float[Array, "envs ..."]) -> "Encoder":
        members_first = jnp.moveaxis(state, 0, -2)
        return eqx.tree_at(lambda x: x.state, self, members_first, is_leaf=lambda x: x is None)

    def advanced(self, state: Float[Array, "envs ..."], obs: Inputs) -> Float[Array, "envs ..."]:
        if state.ndim > 2:  # the stacked members of an ensemble
            return jax.vmap(Encoder.advanced, (0, 1, None), 1)(self, state, obs)
        assert self.cell is not None
        return self.cell.step(state, self.features(obs, None))

    def _recalled(self, cell: GRU, history: History) -> Float[Array, "*batch size"]:
        """The state before each row, from one pass along the tapes."""
        states = cell.along(self.features(history.tape, None).swapaxes(0, 1), history.starts.T)
        sequences = len(history.starts)
        index = history.index.reshape(sequences, -1)
        found = states.at[index.clip(0), jnp.arange(sequences)[:, None]].get(
            mode="promise_in_bounds"
        )
        return jnp.where(index[..., None] >= 0, found, 0.0).reshape(*history.index.shape, -1)


def _stack(shape: tuple[int, ...], key: PRNGKeyArray) -> tuple[tuple[Convolution, ...], int]:
    *sides, channels = shape
    plan = next(plan for shortest, plan in _STACKS.items() if min(sides) >= shortest)
    layers = []
    for index, (filters, kernel, stride) in enumerate(plan):
        kernel = min(kernel, *sides)
        taps = Linear(kernel * kernel * channels, filters, jax.random.fold_in(key, index))
        layers.append(Convolution(kernel, stride, taps))
        sides, channels = [(side - kernel) // stride + 1 for side in sides], filters
    return tuple(layers), math.prod(sides) * channels
