"""The targets y that tell the members of the Q-learning family apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from polyak import losses
from polyak.agents.td_loss import backed_up
from polyak.core.types import Batch, Mask
from polyak.networks.discrete import QValues

Targets = Float[Array, "*batch units"]


class Lookahead(NamedTuple):
    """What is known at s'. The compiler drops whatever a rule does not read."""

    online: QValues
    target: QValues
    """The online values again, for a learner with no target network."""
    legal: Mask
    behaviour: QValues
    """The probabilities with which the exploring policy would act."""


TargetRule = Callable[[Batch, Lookahead], Targets]


def per_unit(action: Array, batch: Batch) -> Array:
    """Discrete actions with a units axis: their branches, or one that broadcasts over heads."""
    return action.reshape(*batch.reward.shape, -1)


def _greedy_value(ahead: Lookahead, double: bool) -> Targets:
    if double:
        return losses.double_q_value(
            selector=ahead.online, evaluator=ahead.target, mask=ahead.legal
        )
    return losses.max_value(ahead.target, ahead.legal)


def max_q(batch: Batch, ahead: Lookahead) -> Targets:
    """r + g·max Q'(s', ·)."""
    return backed_up(batch, _greedy_value(ahead, double=False))


def double_q(batch: Batch, ahead: Lookahead) -> Targets:
    """r + g·Q'(s', argmax Q(s', ·))."""
    return backed_up(batch, _greedy_value(ahead, double=True))


def on_policy(batch: Batch, ahead: Lookahead) -> Targets:
    """r + g·Q'(s', a'), for the a' really taken.

    Where none was (at a time limit, or at the newest row) this is the expectation over the a'
    that the behaviour policy would draw: the same mean as a draw, without its variance.
    """
    value = (ahead.behaviour * ahead.target).sum(-1)
    if batch.next_action is not None:
        taken = per_unit(batch.next_action, batch)
        value = jnp.where(taken >= 0, losses.take(ahead.target, taken), value)
    return backed_up(batch, value)


@dataclass(frozen=True)
class SoftDoubleQ:
    """r + g·(Q'(s', argmax Q) + α·H(softmax Q'(s', ·)))."""

    alpha: float

    def __call__(self, batch: Batch, ahead: Lookahead) -> Targets:
        bonus = self.alpha * losses.softmax_entropy(ahead.target, ahead.legal)
        return backed_up(batch, _greedy_value(ahead, double=True) + bonus)


@dataclass(frozen=True)
class SoftMaxQ:
    """r + g·α·log Σ exp(Q'(s', ·)/α)."""

    alpha: float

    def __call__(self, batch: Batch, ahead: Lookahead) -> Targets:
        return backed_up(batch, losses.soft_max_value(ahead.target, self.alpha, ahead.legal))


@dataclass(frozen=True)
class PengLambda:
    """Gₜ = rₜ + gₜ·((1 − λ)·max Q(sₜ₊₁, ·) + λ·Gₜ₊₁), along sequences `[batch, time]`."""

    trace: float
    double: bool

    def __call__(self, batch: Batch, ahead: Lookahead) -> Targets:
        if batch.continues is None:  # single steps, which have no trace to follow
            return backed_up(batch, _greedy_value(ahead, self.double))
        trace = self.trace * batch.continues

        def of_unit(next_value: Float[Array, "batch time"]) -> Float[Array, "batch time"]:
            return losses.lambda_returns(
                reward=batch.reward, discount=batch.discount, next_value=next_value, trace=trace
            )

        return jax.vmap(of_unit, in_axes=-1, out_axes=-1)(_greedy_value(ahead, self.double))
