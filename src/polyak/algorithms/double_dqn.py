"""Double DQN."""

from dataclasses import dataclass

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import QAgent
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class DoubleDQN(EpsilonGreedyQ, ReplayQ, NStepReplay):
    """DQN that selects with one network and evaluates with the other (van Hasselt et al. 2016).

    y = r + g·Q'(s', argmax Q(s', ·))
    """

    name = "double-dqn"

    def build(self, spec: Spec) -> QAgent:
        return self.q_agent(spec, targets.double_q)
