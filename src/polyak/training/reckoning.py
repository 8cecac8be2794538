"""What a policy expected of an evaluation episode, beside what it then got."""

from typing import Any, NamedTuple, Self

import numpy as np

_SATURATED = 0.99


class Reckoning(NamedTuple):
    """One episode so far. It is plain arithmetic, so the fields may be floats or arrays."""

    first_q: Any = 0.0
    earned: Any = 0.0
    discount: Any = 1.0
    promised: Any = 0.0
    kept: Any = 0.0
    """If the episode were cut here: what Q expected of the steps played, and their real return."""
    saturated: Any = 0.0
    steps: Any = 0.0

    def after(self, *, q: Any, action: Any, reward: Any, terminated: Any, gamma: float) -> Self:
        """With one more step, whose action was valued at `q`."""
        at_bound = (abs(action) > _SATURATED).mean(-1) if action.dtype.kind == "f" else 0.0
        first_q, paid = self.first_q + (self.steps == 0) * q, self.discount * reward
        return type(self)(
            first_q=first_q,
            earned=self.earned + paid,
            discount=self.discount * gamma,
            # Nothing is known past a time limit, so the last Q and all it covers leave both sides.
            promised=first_q - (1 - terminated) * self.discount * q,
            kept=self.earned + terminated * paid,
            saturated=self.saturated + at_bound,
            steps=self.steps + 1,
        )


def as_metrics(episodes: list[Reckoning], *, continuous: bool) -> dict[str, float]:
    """The means over some episodes."""
    mean = Reckoning(*np.mean(episodes, axis=0).tolist())
    found = {"q": mean.promised, "discounted_return": mean.kept}
    return found | ({"saturation": mean.saturated / max(mean.steps, 1)} if continuous else {})
