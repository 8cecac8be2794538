"""The unit in which an agent learns from rewards, so that their own scale does not matter."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from polyak.core.types import Struct, stored
from polyak.training.inputs import Statistics, no_statistics, observe

_FIRST_STEPS, _MOST_GROWTH = 5_000, 8.0


class RewardUnit(Struct):
    """The root mean square of the first rewards, unless that of all has far outgrown it.

    A unit that followed all the rewards would keep rescaling the critic's targets as the policy
    improves. With this one, the agent learns as it would from rewards that had been scaled by hand.
    """

    statistics: Statistics = stored("")
    first: Float[Array, ""] = stored("first")

    @classmethod
    def initial(cls) -> "RewardUnit":
        """A unit of 1."""
        return cls(no_statistics(1), jnp.float32(0))

    def after(self, reward: Float[Array, " rows"], valid: Bool[Array, " rows"]) -> "RewardUnit":
        """With the valid rewards counted."""
        statistics = observe(self.statistics, reward[:, None], valid)
        is_early = self.statistics.count < _FIRST_STEPS
        return RewardUnit(statistics, jnp.where(is_early, _size(statistics), self.first))

    @property
    def value(self) -> Float[Array, ""]:
        """What to divide rewards by; 1 for as long as they have all been 0."""
        size = _size(self.statistics)
        unit = jnp.where(self.first > 0, jnp.maximum(self.first, size / _MOST_GROWTH), size)
        return jnp.where(unit > 0, unit, 1.0)


def _size(statistics: Statistics) -> Float[Array, ""]:
    return jnp.sqrt(statistics.mean[0] ** 2 + statistics.variance[0])
