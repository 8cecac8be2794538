"""Rewards shaped at learning time. Replay and the logs keep the environment's own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak import losses
from polyak.agents.discrete.targets import per_unit
from polyak.core.errors import SettingsError
from polyak.core.types import Batch, Mask
from polyak.networks.discrete import QValues

Rewards = Float[Array, "*batch"]

_SMALLEST_SHARE = 0.01  # floors the log of a vote share at -4.6


class TargetValues(NamedTuple):
    """The target network's values of every action, `[*batch, heads, actions]`."""

    q: QValues
    next_q: QValues
    legal: Mask
    """The legal actions at s, shaped to broadcast against `q`."""


Shaping = Callable[[Batch, TargetValues, PRNGKeyArray], Rewards]
"""Returns the reward to learn from. The batch holds observations as the environment gave them."""


def constant(batch: Batch, values: TargetValues) -> Rewards:
    """1."""
    return jnp.ones_like(batch.reward)


def uncertainty(batch: Batch, values: TargetValues) -> Rewards:
    """The standard deviation of Q'(s, a) over the heads."""
    return losses.take(values.q, per_unit(batch.action, batch)).std(-1)


def vote_entropy(batch: Batch, values: TargetValues) -> Rewards:
    """The entropy of the heads' greedy choices at s."""
    return jax.scipy.special.entr(losses.votes(values.q, values.legal)).sum(-1)


def vote_munchausen(batch: Batch, values: TargetValues) -> Rewards:
    """The log of the share of the heads that choose a at s."""
    share = losses.take(losses.votes(values.q, values.legal), batch.action)
    return jnp.log(jnp.maximum(share, _SMALLEST_SHARE))


def potential_based(potential: Callable[[Any], Array]) -> Callable[[Batch, TargetValues], Rewards]:
    """g·Φ(s') − Φ(s) (Ng et al. 1999). Over n steps the terms in between cancel."""

    def of_one(obs: Any) -> Float[Array, ""]:
        value = jnp.asarray(potential(obs), jnp.float32)
        if value.size != 1:
            raise SettingsError(
                f"potential must return one number for an observation, not shape {value.shape}."
            )
        return value.reshape(())

    def bonus(batch: Batch, values: TargetValues) -> Rewards:
        batched: Callable[[Any], Array] = of_one
        for _ in batch.reward.shape:
            batched = jax.vmap(batched)
        here, there = batched(batch.obs), batched(batch.next_obs)
        return losses.td_target(reward=-here, discount=batch.discount, next_value=there)

    return bonus


BONUSES = {
    "constant": constant,
    "uncertainty": uncertainty,
    "vote-entropy": vote_entropy,
    "vote-munchausen": vote_munchausen,
}


def with_bonus(bonus: Callable[[Batch, TargetValues], Rewards], factor: float) -> Shaping:
    """r + factor·bonus."""
    return lambda batch, values, key: batch.reward + factor * bonus(batch, values)


def with_log_policy(other: Shaping | None, *, alpha: float, factor: float, clip: float) -> Shaping:
    """After any `other` shaping, add factor·max(α·log π(a|s), −clip), for π = softmax(Q'/α)."""

    def shaping(batch: Batch, values: TargetValues, key: PRNGKeyArray) -> Rewards:
        taken = losses.take(values.q, per_unit(batch.action, batch))
        scaled_log_policy = taken - losses.soft_max_value(values.q, alpha, values.legal)
        reward = batch.reward if other is None else other(batch, values, key)
        return reward + factor * jnp.clip(scaled_log_policy[..., 0], -clip, 0.0)

    return shaping
