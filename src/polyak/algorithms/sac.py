"""SAC."""

from dataclasses import dataclass

from polyak.agents.continuous.sac import SACAgent
from polyak.algorithms.settings.continuous import Soft
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class SAC(Soft):
    """Soft actor-critic with a learnt temperature (Haarnoja et al. 2018b).

        y = r + g·(min Q'ᵢ(s', a') − α·log π(a'|s')),  a' ~ π(·|s')

    The actor descends mean(α·log π − min Qᵢ) and log α descends −log α·mean(log π + H*).
    Entropy is measured on actions in [-1, 1], whatever the environment's units.
    """

    name = "sac"

    def build(self, spec: Spec) -> SACAgent:
        return self.agent(SACAgent, spec)
