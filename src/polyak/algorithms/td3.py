"""TD3."""

from dataclasses import dataclass

from polyak.algorithms.settings.continuous import Deterministic


@dataclass(frozen=True, kw_only=True)
class TD3(Deterministic):
    """Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018).

        a' = clip(π'(s') + clip(ε, ±c)),  ε ~ N(0, σ²)
        y = r + g·min Q'ᵢ(s', a')

    The critics descend Σᵢ mean (Qᵢ − y)². On every `actor_delay`-th update the actor descends
    −mean Q₁(s, π(s)) and the targets move.
    """

    name = "td3"

    learning_starts: int = 10_000  # with 1,000, HalfCheetah learns to slide on its back
