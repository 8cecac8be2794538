"""PopArt: adapt the scale of the targets and preserve the outputs (van Hasselt et al. 2016)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from polyak.losses.td import masked_mean


class Moments(NamedTuple):
    """Running statistics of the targets. A value is `scale * normalised + mean`."""

    mean: Float[Array, ""]
    variance: Float[Array, ""]
    scale: Float[Array, ""]
    """The root of the variance, kept within bounds."""


def update_moments(
    moments: Moments,
    targets: Float[Array, "*batch"],
    *,
    step: float,
    min_scale: float,
    max_scale: float,
    mask: Bool[Array, "*#batch"] | None = None,
) -> Moments:
    """Move the first and second moments a fraction `step` of the way to the batch's.

    The second is kept about the mean. As E[y²] − m², a small spread would be lost to rounding.
    """
    share = step if mask is None else step * mask.any()
    mean = moments.mean + share * masked_mean(targets - moments.mean, mask)
    of_past = moments.variance + (moments.mean - mean) ** 2
    variance = (1 - share) * of_past + share * masked_mean((targets - mean) ** 2, mask)
    return Moments(mean, variance, jnp.clip(jnp.sqrt(variance), min_scale, max_scale))


def preserve_outputs(
    weight: Float[Array, "..."], bias: Float[Array, "..."], *, old: Moments, new: Moments
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The last layer that gives under `new` the values that this one gave under `old`."""
    ratio = old.scale / new.scale
    return weight * ratio, bias * ratio + (old.mean - new.mean) / new.scale
