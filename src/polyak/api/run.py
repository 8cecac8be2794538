"""What training returns."""

from dataclasses import dataclass, field
from pathlib import Path

from polyak.core.algorithm import Algorithm
from polyak.training.policy import Policy


@dataclass(frozen=True)
class Run:
    """One seed's training, as it stood when the call ended."""

    policy: Policy
    """The latest weights."""
    best_policy: Policy | None
    """The weights that did best in evaluation, if there was any."""
    seed: int
    seconds: float
    time_spent: dict[str, float] = field(repr=False)
    """This call's seconds of environment, learning, evaluation, saving and compiling. A JAX
    environment counts as learning, and with `overlap` learning is only the time spent waiting."""
    path: Path | None
    metrics: list[dict[str, float]] = field(repr=False)
    """The lines of `metrics.jsonl`."""

    @property
    def algorithm(self) -> Algorithm:
        """The resolved settings."""
        return self.policy.algorithm

    @property
    def steps(self) -> int:
        """Environment steps, over all environments."""
        return self.policy.steps

    @property
    def updates(self) -> int:
        """Gradient updates."""
        return self.policy.updates
