"""TD3+BC."""

from dataclasses import dataclass

from polyak.agents.continuous.td3 import TD3BCAgent
from polyak.algorithms.settings.continuous import Deterministic
from polyak.core.settings import NON_NEGATIVE, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class TD3BC(Deterministic):
    """TD3 that stays near a dataset's actions, for offline learning (Fujimoto and Gu 2021).

        the actor descends  mean (π(s) − a)² − k·mean Q₁(s, π(s)) / sg mean |Q₁|

    k is the paper's α. At 0 this is behaviour cloning.
    """

    name = "td3-bc"

    normalize_observations: bool = True
    q_weight: float = setting(2.5, "Weight k of Q against the dataset's actions.", NON_NEGATIVE)

    def build(self, spec: Spec) -> TD3BCAgent:
        return self.agent(TD3BCAgent, spec, q_weight=self.q_weight)
