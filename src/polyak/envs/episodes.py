"""Finished episodes, as logs and callbacks see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Episode:
    """One finished episode."""

    env: int
    """Which of the parallel environments played it."""
    total_reward: float
    """The undiscounted sum of the environment's own rewards."""
    length: int
    info: dict[str, float] = field(default_factory=dict)
    """The single numbers in the `info` of its last step, such as `is_success`."""
    dropped_step: bool = False
    """Whether it was cut short by a step with NaN or infinity, under `on_nan="drop"`."""


def numbers_in(info: Mapping[str, Any]) -> dict[str, float]:
    """The entries of an `info` that are one finite number."""
    scalars = (bool, int, float, np.bool_, np.integer, np.floating)
    return {
        str(key): float(value)
        for key, value in info.items()
        if (isinstance(value, scalars) or _is_scalar_array(value)) and np.isfinite(float(value))
    }


def _is_scalar_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind in "fiub"
