"""Rainbow."""

from dataclasses import dataclass

from polyak.algorithms.settings.distributional import FixedSupport


@dataclass(frozen=True, kw_only=True)
class Rainbow(FixedSupport):
    """C51 with Double Q, duelling, priorities, 3 steps and noisy layers (Hessel et al. 2018).

    A row's priority is the KL divergence of its distribution from the target. The duelling
    streams are linear heads on one torso.
    """

    name = "rainbow"

    learning_rate: float = 1e-3
    target_period: int = 100
    double: bool = True
    dueling: bool = True
    prioritized: bool = True
    priority_exponent: float = 0.5
    n_step: int = 3
    noisy: bool = True
    epsilon_start: float = 0.0
    epsilon_end: float = 0.0
