"""DDPG."""

from dataclasses import dataclass

from polyak.algorithms.settings.continuous import Deterministic


@dataclass(frozen=True, kw_only=True)
class DDPG(Deterministic):
    """Deep deterministic policy gradients (Lillicrap et al. 2015).

        y = r + g·Q'(s', π'(s'))

    This is TD3 with one critic, no smoothing and no delay. It keeps TD3's networks, rates and
    Gaussian acting noise; `noise="ornstein-uhlenbeck"` gives the paper's.
    """

    name = "ddpg"

    num_critics: int = 1
    smoothing_std: float = 0.0
    actor_delay: int = 1
