"""TD7's networks, which also see learnt embeddings of states and actions (Fujimoto et al. 2023)."""

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.types import Inputs, Spec, stored
from polyak.networks.continuous import Network, Regressor, beside
from polyak.networks.encoders import Encoder
from polyak.networks.layers import Linear, TrainingKey, split
from polyak.networks.torsos import Design


def unit_mean_size(x: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
    """x / mean |x|: the paper's AvgL1Norm."""
    return x / jnp.maximum(jnp.abs(x).mean(-1, keepdims=True), 1e-8)


class Embedded(NamedTuple):
    """An observation with its embedding zˢ, and the network that gives zˢᵃ from that."""

    obs: Inputs
    state: Float[Array, "batch size"]
    dynamics: Regressor

    def after(
        self, action: Float[Array, "batch *samples action"], key: TrainingKey = None
    ) -> Float[Array, "batch *samples size"]:
        """zˢᵃ: the predicted embedding of the next state."""
        return self.dynamics(beside(self.state, action), key)


class Embedder(eqx.Module):
    """zˢ = f(s) and zˢᵃ = g(zˢ, a). The actor reads zˢ, so f sees only what the actor may."""

    states: Network = stored("state")
    dynamics: Regressor = stored("dynamics")

    def __init__(self, spec: Spec, size: int, design: Design, key: PRNGKeyArray) -> None:
        states_key, dynamics_key = jax.random.split(key)
        self.states = Network(spec, size, replace(design, is_policy=True), states_key)
        self.dynamics = Regressor(size + spec.action_size, size, design, dynamics_key)

    def __call__(self, obs: Inputs, key: TrainingKey = None) -> Embedded:
        return Embedded(obs, unit_mean_size(self.states(obs, key)), self.dynamics)


class _Informed(eqx.Module):
    """A regressor whose raw inputs are brought to the size and scale of the embeddings beside."""

    lift: Linear = stored("lift")
    regressor: Regressor = stored("")

    def __call__(self, raw: Array, embeddings: Array, key: TrainingKey) -> Array:
        lifted = unit_mean_size(self.lift(raw))
        return self.regressor(jnp.concatenate([lifted, embeddings], -1), key)


class EmbeddedActor(eqx.Module):
    """The action before its tanh, from s and zˢ."""

    encoder: Encoder = stored("encoder")
    body: _Informed = stored("")

    def __init__(self, spec: Spec, size: int, design: Design, key: PRNGKeyArray) -> None:
        encoder_key, lift_key, key = jax.random.split(key, 3)
        self.encoder = Encoder(spec, design, encoder_key)
        lift = Linear(self.encoder.outputs, size, lift_key)
        self.body = _Informed(lift, Regressor(2 * size, spec.action_size, design, key))

    def __call__(self, seen: Embedded, key: TrainingKey = None) -> Float[Array, "batch action"]:
        return self.body(self.encoder(seen.obs, key), seen.state, key)


class EmbeddedCritics(eqx.Module):
    """Estimates of Q from s, a, zˢ and zˢᵃ, with the methods of `Critics`."""

    encoder: Encoder = stored("encoder")
    members: tuple[_Informed, ...] = stored("")

    def __init__(
        self, spec: Spec, size: int, count: int, design: Design, key: PRNGKeyArray
    ) -> None:
        encoder_key, *keys = jax.random.split(key, count + 1)
        self.encoder = Encoder(spec, design, encoder_key)
        inputs = self.encoder.outputs + spec.action_size
        self.members = tuple(
            _Informed(Linear(inputs, size, lift_key), Regressor(3 * size, 1, design, key))
            for lift_key, key in map(jax.random.split, keys)
        )

    def __call__(
        self, seen: Embedded, action: Float[Array, "batch *samples action"], key: TrainingKey = None
    ) -> Float[Array, "batch *samples critics"]:
        raw = beside(self.encoder(seen.obs, key), action)
        embeddings = beside(seen.state, seen.after(action))
        pairs = zip(self.members, split(key, len(self.members)), strict=True)
        return jnp.concatenate([q(raw, embeddings, k) for q, k in pairs], -1)

    def member(
        self, index: int, seen: Embedded, action: Float[Array, "batch *samples action"]
    ) -> Float[Array, "batch *samples"]:
        """One critic's estimate."""
        return self(seen, action)[..., index]
