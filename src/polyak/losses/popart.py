"""PopArt: adapt the scale of the targets and preserve the outputs (van Hasselt et al. 2016)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from polyak.losses.td import masked_mean


class Moments(NamedTuple):
    """Running statistics of the targets. A value is `scale * normalised + mean`."""

    mean: Float[Array, ""]
    second: Float[Array, ""]
    scale: Float[Array, ""]


def update_moments(
    moments: Moments,
    targets: Float[Array, "*batch"],
    *,
    step: float,
    min_scale: float,
    max_scale: float,
    mask: Bool[Array, "*#batch"] | None = None,
) -> Moments:
    """Move the first and second moments a fraction `step` of the way to the batch's."""
    mean = moments.mean + step * masked_mean(targets - moments.mean, mask)
    second = moments.second + step * masked_mean(targets**2 - moments.second, mask)
    scale = jnp.sqrt(jnp.maximum(second - mean**2, 0.0))
    return Moments(mean, second, jnp.clip(scale, min_scale, max_scale))


def preserve_outputs(
    weight: Float[Array, "..."], bias: Float[Array, "..."], *, old: Moments, new: Moments
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The last layer that gives under `new` the values that this one gave under `old`."""
    ratio = old.scale / new.scale
    return weight * ratio, bias * ratio + (old.mean - new.mean) / new.scale
