"""Batches for agents with memory: runs of consecutive rows, which share the work on their past."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_LONGEST = 16  # rows. Longer sequences are cheaper, and leave a batch fewer independent ones
_SHARE_OF_LARGEST = 0.9


@dataclass(frozen=True)
class Sequences:
    """Each ring is cut into sequences of `length` rows. One may hold several episodes."""

    length: int

    @classmethod
    def dividing(cls, batch_size: int) -> "Sequences":
        """The longest that make up a batch exactly."""
        return cls(max(n for n in range(1, _LONGEST + 1) if batch_size % n == 0))

    def around(
        self, position: Int[Array, " drawn"], first: Int[Array, " drawn"], end: Int[Array, " drawn"]
    ) -> Int[Array, "drawn length"]:
        """The rows of the sequence that holds each position, in rings that have `first` to `end`.

        A sequence at either end of the data moves inwards. If a ring has too few rows even then,
        its newest one is repeated. So nothing is padded.
        """
        start = jnp.maximum(
            jnp.minimum(position - position % self.length, end - self.length), first
        )
        return jnp.minimum(start[:, None] + jnp.arange(self.length)[None], end[:, None] - 1)

    def shared_errors(self, errors: Float[Array, "batch ..."]) -> Float[Array, " batch"]:
        """For each row, 0.9·max |δ| + 0.1·mean |δ| over its sequence (Kapturowski et al. 2019)."""
        size = jnp.abs(errors).reshape(len(errors), -1).mean(-1).reshape(-1, self.length)
        mixed = _SHARE_OF_LARGEST * size.max(-1) + (1 - _SHARE_OF_LARGEST) * size.mean(-1)
        return jnp.repeat(mixed, self.length)
