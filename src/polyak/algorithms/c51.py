"""C51."""

from dataclasses import dataclass

from polyak.algorithms.settings.distributional import FixedSupport


@dataclass(frozen=True, kw_only=True)
class C51(FixedSupport):
    """DQN that learns the probabilities of fixed returns (Bellemare et al. 2017).

        m = r + g·Z'(s', argmax Q'(s', ·)), projected onto the atoms
        loss = −Σ m·log p(s, a)

    The default support suits unclipped rewards of about 1, where the paper's is ±10.
    """

    name = "c51"

    learning_rate: float = 1e-3
    target_period: int = 100
