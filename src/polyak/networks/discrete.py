"""Networks that give the value of every discrete action at once.

Their outputs have the shape `[*batch, units, actions]`. A unit is one head of an ensemble, one
branch of the action or one atom of a distribution; a plain network has a single one.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from polyak import losses
from polyak.core.types import Inputs, Spec, stored
from polyak.networks import passes
from polyak.networks.encoders import Encoder
from polyak.networks.layers import Linear, TrainingKey, split
from polyak.networks.torsos import Design, Torso

QValues = Float[Array, "*batch units actions"]
Rescale = Callable[[Array, Array], tuple[Array, Array]]


def existing_levels(branches: tuple[int, ...]) -> Bool[np.ndarray, "units actions"] | None:
    """Which outputs are real levels rather than padding. None if the branches are all alike."""
    if len(set(branches)) <= 1:
        return None
    return np.arange(max(branches))[None] < np.array(branches)[:, None]


class QNetwork(eqx.Module):
    """One torso under a plain or duelling head. Branches share their state value; heads do not."""

    spec: Spec = eqx.field(static=True)
    heads: int = eqx.field(static=True)
    encoder: Encoder = stored("encoder")
    torso: Torso = stored("")
    head: Linear = stored("head")
    value: Linear | None = stored("value")

    def __init__(
        self,
        spec: Spec,
        design: Design,
        key: PRNGKeyArray,
        *,
        dueling: bool,
        heads: int = 1,
        atoms: int = 1,
    ) -> None:
        encoder_key, torso_key, head_key, value_key = jax.random.split(key, 4)
        self.spec, self.heads = spec, heads
        self.encoder = Encoder(spec, design, encoder_key)
        self.torso = design.torso(self.encoder.outputs, torso_key)
        units = len(spec.branches) or heads * atoms
        self.head = design.linear(self.torso.outputs, units * spec.action_size, head_key)
        self.value = (
            design.linear(self.torso.outputs, heads * atoms, value_key) if dueling else None
        )

    def __call__(self, obs: Inputs, key: TrainingKey = None) -> QValues:
        layers = [self.head] if self.value is None else [self.head, self.value]
        keys = split(key, 3)[: 1 + len(layers)]
        # The torso gets the mean of the heads' gradients, not their sum.
        y, _ = passes.forward(
            [(self.torso, layers)], self.encoder(obs, key), [keys], shared_by=self.heads
        )
        q, value = jnp.split(y, [self.head.bias.shape[-1]], axis=-1)
        q = q.reshape(*y.shape[:-1], -1, self.spec.action_size)
        if self.value is None:
            return q
        levels = existing_levels(self.spec.branches)
        exists = None if levels is None else jnp.broadcast_to(levels, q.shape)
        return losses.dueling(value=value, advantage=q, exists=exists)

    def rescaled(self, rescale: Rescale) -> "QNetwork":
        """With `rescale(weight, bias)` applied to the last layers.

        Centring removes any shift of the advantages, so one rule serves both duelling streams.
        """

        def apply(layer: Linear) -> Linear:
            return eqx.tree_at(
                lambda at: (at.weight, at.bias), layer, rescale(layer.weight, layer.bias)
            )

        return eqx.tree_at(
            lambda net: [layer for layer in (net.head, net.value) if layer is not None],
            self,
            replace_fn=apply,
        )


class QEnsemble(eqx.Module):
    """Separate networks, one for each unit, with their weights stacked."""

    count: int = eqx.field(static=True)
    members: QNetwork = stored("")

    def __init__(
        self, make: Callable[[PRNGKeyArray], QNetwork], count: int, key: PRNGKeyArray
    ) -> None:
        self.members, self.count = jax.vmap(make)(jax.random.split(key, count)), count

    def __call__(self, obs: Inputs, key: TrainingKey = None) -> QValues:
        keys = None if key is None else jax.random.split(key, self.count)
        q = jax.vmap(lambda member, k: member(obs, k)[..., 0, :])(self.members, keys)
        return jnp.moveaxis(q, 0, -2)

    def rescaled(self, rescale: Rescale) -> "QEnsemble":
        """With `rescale(weight, bias)` applied to the last layers."""
        return eqx.tree_at(lambda net: net.members, self, self.members.rescaled(rescale))
