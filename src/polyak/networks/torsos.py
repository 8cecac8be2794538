"""The hidden layers between a network's inputs and its head: ours, or the user's.

A torso is called with a batch and a key, and returns its features with the new statistics of any
batch normalisation. `for_kernels` lists its layers for the native kernels, with None in the place
of one that they cannot run.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.types import stored
from polyak.kernels.dense import Layer
from polyak.networks.layers import (
    ACTIVATIONS,
    LayerNorm,
    Linear,
    NoisyLinear,
    TrainingKey,
    UnbiasedLinear,
    dropout,
    split,
)
from polyak.networks.renorm import BatchRenorm, Renormalisation, Statistics
from polyak.networks.user import UserModule


class MLP(eqx.Module):
    """Linear layers, each followed by optional dropout and LayerNorm, and the activation."""

    activation: str = eqx.field(static=True)
    dropout_rate: float = eqx.field(static=True)
    outputs: int = eqx.field(static=True)
    layers: tuple[Linear, ...] = stored("layer")
    norms: tuple[LayerNorm, ...] = stored("norm")

    def __init__(self, inputs: int, design: "Design", key: PRNGKeyArray) -> None:
        sizes = (inputs, *design.hidden)
        keys = jax.random.split(key, len(design.hidden))
        self.layers = tuple(map(design.linear, sizes, design.hidden, keys))
        self.norms = tuple(map(LayerNorm, design.hidden)) if design.layer_norm else ()
        self.activation, self.outputs = design.activation, sizes[-1]
        self.dropout_rate = design.dropout

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: TrainingKey = None
    ) -> tuple[Float[Array, "*batch outputs"], Statistics]:
        keys = iter(split(key, 2 * len(self.layers)))
        for index, layer in enumerate(self.layers):
            x = dropout(layer(x, next(keys)), self.dropout_rate, next(keys))
            x = ACTIVATIONS[self.activation](self.norms[index](x) if self.norms else x)
        return x, []

    def for_kernels(self, training: bool) -> list[Layer | None]:
        if training and self.dropout_rate:
            return [None]
        found: list[Layer | None] = []
        for index, layer in enumerate(self.layers):
            norm = [self.norms[index].for_kernels()] if self.norms else []
            found += [layer.for_kernels(training), *norm, Layer(self.activation)]
        return found


class UserTorso(eqx.Module):
    """The user's own hidden layers."""

    outputs: int = eqx.field(static=True)
    module: UserModule = stored("user")

    def __init__(self, inputs: int, make: Callable[..., Any], key: PRNGKeyArray) -> None:
        self.module = UserModule(make(inputs, key), jnp.zeros(inputs, jnp.float32), "network", key)
        self.outputs = self.module.outputs

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: TrainingKey = None
    ) -> tuple[Float[Array, "*batch outputs"], Statistics]:
        return self.module(x, key), []

    def for_kernels(self, training: bool) -> list[Layer | None]:
        return [None]


class Renormalised(eqx.Module):
    """Batch renormalisation of the inputs, and after each layer or the user's whole module."""

    outputs: int = eqx.field(static=True)
    blocks: tuple["Torso", ...] = stored("block")
    norms: tuple[BatchRenorm, ...] = stored("renorm")

    def __init__(
        self, inputs: int, design: "Design", rule: Renormalisation, key: PRNGKeyArray
    ) -> None:
        widths = [design.hidden] if design.user else [(width,) for width in design.hidden]
        blocks, sizes = [], [inputs]
        for hidden, own_key in zip(widths, jax.random.split(key, len(widths)), strict=True):
            blocks.append(replace(design, hidden=hidden, renorm=None).torso(sizes[-1], own_key))
            sizes.append(blocks[-1].outputs)
        self.blocks, self.outputs = tuple(blocks), sizes[-1]
        self.norms = tuple(BatchRenorm(size, rule) for size in sizes)

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: TrainingKey = None
    ) -> tuple[Float[Array, "*batch outputs"], Statistics]:
        training, keys = key is not None, split(key, len(self.blocks))
        x, running = self.norms[0](x, training=training)
        statistics = [running]
        for block, norm, own_key in zip(self.blocks, self.norms[1:], keys, strict=True):
            x, running = norm(block(x, own_key)[0], training=training)
            statistics.append(running)
        return x, statistics if training else []

    def for_kernels(self, training: bool) -> list[Layer | None]:
        found: list[Layer | None] = [self.norms[0].for_kernels(training)]
        for block, norm in zip(self.blocks, self.norms[1:], strict=True):
            found += [*block.for_kernels(training), norm.for_kernels(training)]
        return found


class BatchNormMLP(eqx.Module):
    """Batch normalisation of the inputs, and between each linear layer and its activation."""

    activation: str = eqx.field(static=True)
    outputs: int = eqx.field(static=True)
    layers: tuple[UnbiasedLinear, ...] = stored("layer")
    norms: tuple[BatchRenorm, ...] = stored("batch_norm")

    def __init__(
        self, inputs: int, design: "Design", rule: Renormalisation, key: PRNGKeyArray
    ) -> None:
        sizes = (inputs, *design.hidden)
        keys = jax.random.split(key, len(design.hidden))
        self.layers = tuple(map(UnbiasedLinear, sizes, design.hidden, keys))
        self.norms = tuple(BatchRenorm(size, rule) for size in sizes)
        self.activation, self.outputs = design.activation, sizes[-1]

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: TrainingKey = None
    ) -> tuple[Float[Array, "*batch outputs"], Statistics]:
        training = key is not None
        x, running = self.norms[0](x, training=training)
        statistics = [running]
        for layer, norm in zip(self.layers, self.norms[1:], strict=True):
            x, running = norm(layer(x), training=training)
            x = ACTIVATIONS[self.activation](x)
            statistics.append(running)
        return x, statistics if training else []

    def for_kernels(self, training: bool) -> list[Layer | None]:
        found: list[Layer | None] = [self.norms[0].for_kernels(training)]
        for layer, norm in zip(self.layers, self.norms[1:], strict=True):
            found += [layer.for_kernels(training), norm.for_kernels(training)]
            found.append(Layer(self.activation))
        return found


Torso = MLP | UserTorso | Renormalised | BatchNormMLP


@dataclass(frozen=True)
class Recurrence:
    """A network's memory: the units of its cell, and the steps that it is trained over."""

    size: int
    span: int


@dataclass(frozen=True)
class Design:
    """The hidden layers of a network, such as `Design((256, 256), layer_norm=True)`.

    Attributes:
        hidden: The width of each hidden layer.
        activation: The name of the activation function, as for the setting `activation`.
        layer_norm: Whether each layer has a LayerNorm before its activation (Ba et al. 2016).
        user: A function `user(inputs, key)` that returns an Equinox module to use in place of
            the MLP, or None.
        dropout: The probability that a unit is dropped in a training pass.
        noise: The initial scale σ₀ of noisy linear layers (Fortunato et al. 2018), or None for
            plain ones.
        renorm: The settings of batch renormalisation (Ioffe 2017), or None for none.
        norm_before_activation: Whether `renorm` comes before each built-in layer's activation,
            rather than after it.
        encoder: A function `encoder(shapes, key)` that returns an Equinox module, which turns an
            observation into the vector that the hidden layers take. None uses the built-in one.
        memory: The recurrent cell whose state the hidden layers also take, or None.
        is_policy: Whether the network is kept from seeing the parts that are `critic_only`.
    """

    hidden: tuple[int, ...]
    activation: str = "relu"
    layer_norm: bool = False
    user: Callable[..., Any] | None = None
    dropout: float = 0.0
    noise: float | None = None
    renorm: Renormalisation | None = None
    norm_before_activation: bool = False
    encoder: Callable[..., Any] | None = None
    memory: Recurrence | None = None
    is_policy: bool = False

    def linear(self, inputs: int, outputs: int, key: PRNGKeyArray) -> Linear:
        """Initialise one linear layer.

        Args:
            inputs: The length of its input vector.
            outputs: The length of its output vector.
            key: A random key for its weights.

        Returns:
            The layer, which is noisy if `noise` is set.
        """
        if self.noise is None:
            return Linear(inputs, outputs, key)
        return NoisyLinear(inputs, outputs, key, self.noise)

    def torso(self, inputs: int, key: PRNGKeyArray) -> Torso:
        """Initialise the hidden layers.

        Args:
            inputs: The length of their input vector.
            key: A random key for their weights.

        Returns:
            A module whose `outputs` is the length of its feature vector. `torso(x)` returns the
            features, and the new statistics of any batch normalisation.
        """
        if self.renorm is not None:
            is_inside = self.norm_before_activation and self.user is None
            return (BatchNormMLP if is_inside else Renormalised)(inputs, self, self.renorm, key)
        return MLP(inputs, self, key) if self.user is None else UserTorso(inputs, self.user, key)
