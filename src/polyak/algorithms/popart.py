"""PopArt."""

from dataclasses import dataclass

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import QAgent
from polyak.algorithms.settings.discrete import OnlineQ
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class PopArt(OnlineQ):
    """Online Q-learning in units that adapt to the targets (van Hasselt et al. 2016).

        Q = σ·n + m,  y = r + g·max Q(s', ·)

    m and σ follow the targets, the last layer is rescaled so that Q does not change, and n
    steps towards (y − m)/σ. `popart=True` gives the same to the other Q-learners
    that learn no distribution.
    """

    name = "popart"

    popart: bool = True

    def build(self, spec: Spec) -> QAgent:
        return self.q_agent(spec, targets.max_q)
