"""TQC."""

from dataclasses import dataclass

from polyak.agents.continuous.soft_critics import TQCAgent
from polyak.algorithms.settings.continuous import Soft
from polyak.core.errors import SettingsError
from polyak.core.settings import COUNT, NON_NEGATIVE, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class TQC(Soft):
    """SAC with truncated quantile critics (Kuznetsov et al. 2020).

        yⱼ = r + g·(zⱼ − α·log π(a'|s')),  z the target critics' quantiles but for the largest

    Each critic descends the quantile Huber loss against all the yⱼ, and the actor follows the
    mean of every quantile. The paper has five critics of 512-512-512.
    """

    name = "tqc"
    defined_with_huber = True

    quantiles: int = setting(25, "Quantiles of each distribution.", COUNT, fixed=True)
    dropped_quantiles: int = setting(
        2, "The target leaves out this many of the largest, times num_critics.", NON_NEGATIVE
    )

    def check(self) -> None:
        super().check()
        if self.dropped_quantiles >= self.quantiles:
            raise SettingsError("dropped_quantiles must be less than quantiles.")

    def build(self, spec: Spec) -> TQCAgent:
        return self.agent(TQCAgent, spec, quantiles=self.quantiles, dropped=self.dropped_quantiles)
