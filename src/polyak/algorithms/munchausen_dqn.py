"""Munchausen DQN."""

import dataclasses
from dataclasses import dataclass

from polyak.agents.discrete import shaping
from polyak.agents.discrete.q_agent import QAgent
from polyak.agents.discrete.targets import SoftMaxQ
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.settings import NON_NEGATIVE, POSITIVE, UNIT, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class MunchausenDQN(EpsilonGreedyQ, ReplayQ, NStepReplay):
    """Soft DQN that adds its own log-policy to the reward (Vieillard et al. 2020).

        π = softmax(Q'/α)
        y = r + k·max(α·log π(a|s), −c) + g·α·log Σ exp(Q'(s', ·)/α)

    `alpha` is the paper's τ, and k its α. With `n_step`, the first step alone has the bonus.
    """

    name = "munchausen-dqn"

    alpha: float = setting(0.03, "Weight of the entropy.", NON_NEGATIVE)
    munchausen_factor: float = setting(0.9, "Factor k of the log-policy in the reward.", UNIT)
    munchausen_clip: float = setting(1.0, "Bound c on the size of α·log π.", POSITIVE)

    def build(self, spec: Spec) -> QAgent:
        q = self.q_function(spec)
        bonus = shaping.with_log_policy(
            q.shaping, alpha=self.alpha, factor=self.munchausen_factor, clip=self.munchausen_clip
        )
        return QAgent(
            q=dataclasses.replace(q, shaping=bonus),
            rule=SoftMaxQ(self.alpha),
            exploration=self.exploration(),
        )
