"""Settings for where a learner's batches come from."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

from polyak.core.algorithm import Algorithm, Hindsight, Needs, Prioritization
from polyak.core.settings import COUNT, NON_NEGATIVE, POSITIVE, UNIT, setting


@dataclass(frozen=True, kw_only=True)
class Replay(Algorithm):
    """An algorithm that draws batches from a buffer, uniformly or by priority."""

    buffer_size: int = setting(1_000_000, "Rows kept, over all environments.", COUNT, fixed=True)
    batch_size: int = setting(256, "Rows in a batch.", COUNT)
    prioritized: bool = setting(False, "Draw rows by the size of their TD error.", fixed=True)
    priority_exponent: float = setting(0.6, "ω in P ∝ (|δ| + ε)^ω.", NON_NEGATIVE, fixed=True)
    priority_epsilon: float = setting(1e-6, "ε in P ∝ (|δ| + ε)^ω.", POSITIVE)
    priority_beta: float = setting(0.4, "First exponent β of the importance weights.", UNIT)
    priority_beta_steps: int = setting(100_000, "Steps over which β rises to 1.", COUNT)
    priority_normalization: Literal["batch", "buffer"] = setting(
        "batch",
        "Divide importance weights by their largest in the batch or in the buffer.",
        fixed=True,
    )
    priority_floor: float = setting(0.0, "Smaller errors have the priority of this.", NON_NEGATIVE)
    importance_weights: bool = setting(True, "Weight the loss so as to undo the priorities.")
    hindsight: Literal["future", "final"] | None = setting(
        None,
        "In a goal environment, also store each step with goals that its episode reached: future "
        "ones, or the final one.",
        fixed=True,
    )
    hindsight_goals: int = setting(4, "Future goals for each step.", COUNT)

    def needs(self) -> Needs:
        priorities = Prioritization(
            exponent=self.priority_exponent,
            epsilon=self.priority_epsilon,
            beta_start=self.priority_beta,
            beta_steps=self.priority_beta_steps,
            normalize_over=self.priority_normalization,
            floor=self.priority_floor,
            weighted=self.importance_weights,
        )
        copies = self.hindsight_goals if self.hindsight == "future" else 1
        return Needs(
            rows=self.buffer_size,
            batch_size=self.batch_size,
            priorities=priorities if self.prioritized else None,
            hindsight=self.hindsight and Hindsight(strategy=self.hindsight, copies=copies),
        )


@dataclass(frozen=True, kw_only=True)
class NStepReplay(Replay):
    """A replay algorithm whose rows may span several steps."""

    n_step: int = setting(1, "Rewards summed before bootstrapping.", COUNT)

    def needs(self) -> Needs:
        return dataclasses.replace(super().needs(), window=self.n_step)
