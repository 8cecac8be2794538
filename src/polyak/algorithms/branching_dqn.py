"""Branching DQN."""

from dataclasses import dataclass

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import QAgent
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class BranchingDQN(EpsilonGreedyQ, ReplayQ, NStepReplay):
    """Double DQN for each branch of a MultiDiscrete action (Tavakoli et al. 2018).

        Q_d = V(s) + A_d(s, a_d) − mean A_d(s, ·)
        y_d = r + g·Q'_d(s', argmax Q_d(s', ·))

    Each branch keeps its own target, where the paper prefers their mean, and explores on its
    own. The branches are linear heads on one torso.
    """

    name = "branching-dqn"
    action_kinds = ("branching", "discrete")

    dueling: bool = True

    def build(self, spec: Spec) -> QAgent:
        return self.q_agent(spec, targets.double_q)
