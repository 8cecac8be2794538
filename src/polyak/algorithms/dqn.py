"""DQN."""

from dataclasses import dataclass

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import QAgent
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class DQN(EpsilonGreedyQ, ReplayQ, NStepReplay):
    """Deep Q-networks (Mnih et al. 2015).

        y = r + g·max Q'(s', ·)

    The defaults suit vector observations: Adam, the squared loss, and an update on every step.
    """

    name = "dqn"

    def build(self, spec: Spec) -> QAgent:
        return self.q_agent(spec, targets.max_q)
