"""Monte Carlo control."""

import dataclasses
from dataclasses import dataclass

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import QAgent
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.core.algorithm import Needs
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(EpsilonGreedyQ, ReplayQ):
    """Every-visit Monte Carlo control (Sutton and Barto 2018, chapter 5).

        y = Σₖ γᵏ·rₜ₊ₖ, to the end of the episode

    If a time limit ended the episode, the exploring policy's value under the target network is
    added for the tail, when the row is drawn. Updates wait for the first finished episode.
    """

    name = "monte-carlo"

    buffer_size: int = 10_000

    def needs(self) -> Needs:
        return dataclasses.replace(super().needs(), view="returns")

    def build(self, spec: Spec) -> QAgent:
        return self.q_agent(spec, targets.on_policy)
