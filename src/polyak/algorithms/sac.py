"""SAC."""

from dataclasses import dataclass
from typing import Literal

from polyak.agents.continuous.sac import SACAgent, Temperature
from polyak.algorithms.settings.continuous import PolicyGradient
from polyak.core.settings import COUNT, NON_NEGATIVE, POSITIVE, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class SAC(PolicyGradient):
    """Soft actor-critic with a learnt temperature (Haarnoja et al. 2018b).

        y = r + g·(min Q'ᵢ(s', a') − α·log π(a'|s')),  a' ~ π(·|s')

    The actor descends mean(α·log π − min Qᵢ) and log α descends −log α·mean(log π + H*).
    Entropy is measured on actions in [-1, 1], whatever the environment's units.
    """

    name = "sac"

    alpha: Literal["auto"] | float = setting(
        "auto", "Weight of the entropy: auto learns it, 0 turns it off.", NON_NEGATIVE
    )
    initial_alpha: float = setting(1.0, "Where a learnt α starts.", POSITIVE, fixed=True)
    target_entropy: float | None = setting(
        None, "The entropy H* that a learnt α holds; none is minus the action's size."
    )
    dual_learning_rate: float | None = setting(
        None, "Step size of log α, if it differs from learning_rate.", NON_NEGATIVE
    )
    actor_delay: int = setting(1, "Updates between steps of the actor and of α.", COUNT)

    def build(self, spec: Spec) -> SACAgent:
        entropy = -spec.action_size if self.target_entropy is None else self.target_entropy
        return SACAgent(
            parts=self.parts(spec, actor_sees_old_critics=self.actor_sees_old_critics),
            temperature=Temperature(
                alpha=self.initial_alpha if self.alpha == "auto" else self.alpha,
                target_entropy=float(entropy) if self.alpha == "auto" else None,
                optimizer=self.dual_optimizer(self.dual_learning_rate),
            ),
            actor_delay=self.actor_delay,
        )
