"""SARSA."""

from dataclasses import dataclass

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import QAgent
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class SARSA(EpsilonGreedyQ, ReplayQ, NStepReplay):
    """SARSA: the value of the policy that explores (Rummery and Niranjan 1994).

        y = r + g·Q'(s', a'),  a' the action really taken

    At a time limit no a' was taken, so the expectation under the exploring policy stands in.
    The buffer is short, so that its rows come from nearly the present policy.
    """

    name = "sarsa"

    buffer_size: int = 10_000

    def build(self, spec: Spec) -> QAgent:
        return self.q_agent(spec, targets.on_policy)
