"""What a policy expected of an evaluation episode, beside what it then got."""

from typing import Any, NamedTuple, Self

import numpy as np

_SATURATED = 0.99


class Reckoning(NamedTuple):
    """One episode so far. It is plain arithmetic, so the fields may be floats or arrays."""

    first_q: Any = 0.0
    earned: Any = 0.0
    discount: Any = 1.0
    outcome: Any = 0.0
    """The discounted return if the episode were cut here, with the last Q for what is missing."""
    saturated: Any = 0.0
    steps: Any = 0.0

    def after(self, *, q: Any, action: Any, reward: Any, terminated: Any, gamma: float) -> Self:
        """With one more step, whose action was valued at `q`."""
        at_bound = (abs(action) > _SATURATED).mean(-1) if action.dtype.kind == "f" else 0.0
        return type(self)(
            first_q=self.first_q + (self.steps == 0) * q,
            earned=self.earned + self.discount * reward,
            discount=self.discount * gamma,
            outcome=self.earned + self.discount * (terminated * reward + (1 - terminated) * q),
            saturated=self.saturated + at_bound,
            steps=self.steps + 1,
        )


def as_metrics(episodes: list[Reckoning], *, continuous: bool) -> dict[str, float]:
    """The means over some episodes."""
    mean = Reckoning(*np.mean(episodes, axis=0).tolist())
    found = {"q": mean.first_q, "discounted_return": mean.outcome}
    return found | ({"saturation": mean.saturated / max(mean.steps, 1)} if continuous else {})
