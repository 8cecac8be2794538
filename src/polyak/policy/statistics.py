"""The running mean and variance of each number in an observation."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from polyak.core.types import Struct, stored

Rows = Float[Array, "rows numbers"]
Valid = Bool[Array, " rows"]

LARGEST = 1e16
"""Larger numbers count as this, so that sums of their squares fit in float32."""

CLIP = 10.0  # standard deviations: the most that a network is shown
_WILD = 100.0  # standard deviations: a value beyond this counts as if it lay at CLIP
_FEWEST_ROWS, _EARLY_ROWS = 16, 16_384
_SPOILT = 1_000.0  # times the recent variance
_GAUSSIAN_DEVIATION = 0.8  # a Gaussian's mean distance from its mean, in standard deviations
_RESOLUTION = 1e-6  # of the mean: float32's rounding is a tenth of this


class Moments(Struct):
    """The mean and variance of some rows."""

    count: Int[Array, "..."] = stored("count")
    mean: Float[Array, " numbers"] = stored("mean")
    variance: Float[Array, " numbers"] = stored("variance")

    @classmethod
    def empty(cls, size: int) -> Self:
        """Those of no rows, which change nothing when they standardise."""
        return cls(jnp.zeros(size, jnp.int32), jnp.zeros(size, "f4"), jnp.ones(size, "f4"))

    def after(self, x: Rows, valid: Valid) -> Self:
        """With the valid rows merged in (Chan et al. 1979)."""
        added = valid.sum(dtype=jnp.int32)

        def average(rows: Rows) -> Array:
            return jnp.where(valid[:, None], rows, 0.0).sum(0) / jnp.maximum(added, 1)

        # Measured from a value of its own, a constant has a variance of exactly 0.
        origin = jnp.where((self.count == 0) & (added > 0), x[valid.argmax()], self.mean)
        shift = average(x - origin[None])
        own_variance = average((x - origin[None] - shift[None]) ** 2)
        share = added / jnp.maximum(self.count + added, 1)
        return type(self)(
            count=self.count + added,
            mean=origin + share * shift,
            variance=(1 - share) * (self.variance + share * shift**2) + share * own_variance,
        )

    def unless(self, which: Bool[Array, "..."], other: "Moments") -> Self:
        """These moments, but the other's for the numbers where `which` holds."""
        return jax.tree.map(lambda own, theirs: jnp.where(which, theirs, own), self, other)


class Statistics(Struct):
    """Running moments that no outlier can spoil. Without outliers they are the plain ones.

    A wild value counts as if it lay only 10 standard deviations out. One such value changes little.
    If the values have really moved, each one widens the variance until they are wild no more.

    Among the first rows there is nothing to compare a value with. So, early in a run, a second set
    of moments starts again whenever the count doubles. It replaces a variance that is far larger.
    """

    count: Int[Array, ""] = stored("count")
    mean: Float[Array, " numbers"] = stored("mean")
    variance: Float[Array, " numbers"] = stored("variance")
    rows: Int[Array, " numbers"] = stored("rows")
    """How many of the `count` rows each mean and variance rests on."""
    recent: Moments = stored("recent")
    extremes: Float[Array, "2 numbers"] = stored("extremes")
    """The lowest and the highest value."""
    deviation: Float[Array, " numbers"] | None = stored("deviation", default=None)
    """The mean distance from the mean, if sparse numbers are damped."""

    @classmethod
    def initial(cls, size: int, *, damp_sparse: bool = False) -> Self:
        """Statistics that change nothing."""
        none = Moments.empty(size)
        extremes = jnp.array([[LARGEST], [-LARGEST]], jnp.float32).repeat(size, axis=1)
        deviation = jnp.ones(size, jnp.float32) if damp_sparse else None
        return cls(jnp.int32(0), none.mean, none.variance, none.count, none, extremes, deviation)

    def after(self, x: Rows, valid: Valid) -> Self:
        """With the valid rows counted."""
        x = jnp.clip(x, -LARGEST, LARGEST)
        lowest = jnp.minimum(self.extremes[0], jnp.where(valid[:, None], x, LARGEST).min(0))
        highest = jnp.maximum(self.extremes[1], jnp.where(valid[:, None], x, -LARGEST).max(0))

        mean, spread = self.mean[None], self._spread(jnp)[None]
        is_wild = (jnp.abs(x - mean) > _WILD * spread) & (self.count >= _FEWEST_ROWS)
        x = jnp.where(is_wild, mean + jnp.sign(x - mean) * CLIP * spread, x)
        whole = Moments(self.rows, self.mean, self.variance).after(x, valid)
        recent = self.recent.after(x, valid)

        count = self.count + valid.sum(dtype=jnp.int32)
        doubles = jax.lax.clz(count) < jax.lax.clz(self.count)
        is_spoilt = (recent.variance > 0) & (whole.variance / _SPOILT > recent.variance)
        can_tell = doubles & (self.count < _EARLY_ROWS) & (recent.count >= _FEWEST_ROWS)
        whole = whole.unless(can_tell & is_spoilt, recent)
        recent = recent.unless(doubles, Moments.empty(len(self.mean)))
        extremes = jnp.stack([lowest, highest])
        deviation = self.deviation
        if deviation is not None:
            excess = jnp.where(valid[:, None], jnp.abs(x - whole.mean[None]) - deviation[None], 0.0)
            deviation += excess.sum(0) / jnp.maximum(whole.count, 1)
        return type(self)(
            count, whole.mean, whole.variance, whole.count, recent, extremes, deviation
        )

    def standardised(self, x: Float[Array, "*batch numbers"]) -> Float[Array, "*batch numbers"]:
        """In standard deviations from the mean, or in a larger unit for a sparse number."""
        unit = self._spread(jnp) if self.deviation is None else self._damped(self.deviation)
        mean, scale = (jnp.broadcast_to(y, x.shape) for y in (self.mean, 1 / unit))
        return jnp.clip((x - mean) * scale, -CLIP, CLIP)

    def outlier(self) -> tuple[int, float] | None:
        """From NumPy arrays: the index and the value of an outlier, if there has been one.

        A rare feature, such as a contact force, is far from its own mean too. So an outlier must
        also dwarf the observation's other numbers.
        """
        spread, sizes = self._spread(np), np.abs(self.extremes)
        usual = (np.abs(self.mean) + np.sqrt(self.variance)).max(initial=0)
        is_far = np.abs(self.extremes - self.mean) > 5 * _WILD * spread
        found = np.argwhere(is_far & (sizes > CLIP * usual) & (self.count >= _FEWEST_ROWS))
        return (int(found[0, 1]), float(self.extremes[*found[0]])) if len(found) else None

    def _damped(self, deviation: Float[Array, " numbers"]) -> Float[Array, " numbers"]:
        """0.8·variance / deviation is σ for a Gaussian, and 0.4 of the height of rare spikes."""
        by_spikes = _GAUSSIAN_DEVIATION * self.variance / jnp.where(deviation > 0, deviation, 1.0)
        return jnp.maximum(self._spread(jnp), by_spikes)

    def _spread(self, xp: Any) -> Any:
        """The standard deviation. A constant has none, and is measured by its own size."""
        size = xp.abs(self.mean)
        varying = xp.maximum(xp.sqrt(self.variance), _RESOLUTION * size)
        return xp.where(self.variance > 0, varying, xp.maximum(size, 1.0))
