"""Soft DQN."""

import dataclasses
from dataclasses import dataclass

from polyak.agents.discrete import exploration
from polyak.agents.discrete.q_agent import QAgent
from polyak.agents.discrete.targets import SoftDoubleQ
from polyak.algorithms.settings.discrete import ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.settings import NON_NEGATIVE, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class SoftDQN(ReplayQ, NStepReplay):
    """Duelling Double DQN with an entropy bonus, exploring by softmax.

        y = r + g·(Q'(s', argmax Q(s', ·)) + α·H(softmax Q'(s', ·)))

    The loss subtracts α·H(softmax Q(s, ·)). The softmax has temperature 1 in the reward's units;
    α weighs only the entropy, unlike in soft Q-learning (Haarnoja et al. 2017).
    """

    name = "soft-dqn"

    dueling: bool = True
    alpha: float = setting(0.01, "Weight of the entropy.", NON_NEGATIVE)

    def build(self, spec: Spec) -> QAgent:
        return QAgent(
            q=dataclasses.replace(self.q_function(spec), entropy_weight=self.alpha),
            rule=SoftDoubleQ(self.alpha),
            exploration=exploration.softmax,
        )
