"""Exploring policies, as the probabilities they give to each action."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
from jaxtyping import Array, Float

from polyak import losses
from polyak.core.arrays import ramp
from polyak.core.types import Clock, Mask, Metrics
from polyak.networks.discrete import QValues

Exploration = Callable[[QValues, Mask, Clock], QValues]


@dataclass(frozen=True)
class EpsilonGreedy:
    """ε falls linearly from `start` to `end` over the run's first `steps` steps."""

    start: float
    end: float
    steps: int

    def __call__(self, q: QValues, legal: Mask, clock: Clock) -> QValues:
        return losses.epsilon_greedy(q, self.epsilon(clock), legal)

    def epsilon(self, clock: Clock) -> Float[Array, ""]:
        """The share of random actions now."""
        return ramp(self.start, self.end, self.steps, clock.steps)


def softmax(q: QValues, legal: Mask, clock: Clock) -> QValues:
    """Probabilities proportional to exp Q."""
    return jax.nn.softmax(q, where=legal)


def exploration_metrics(exploration: Exploration, clock: Clock) -> Metrics:
    """Where its schedule stands, if it has one."""
    return {"epsilon": exploration.epsilon(clock)} if isinstance(exploration, EpsilonGreedy) else {}
