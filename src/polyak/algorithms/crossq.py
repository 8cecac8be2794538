"""CrossQ."""

from dataclasses import dataclass, replace

from polyak.agents.continuous.soft_critics import CrossQAgent
from polyak.algorithms.settings.continuous import Soft
from polyak.core.settings import FRACTION, Range, setting, withdrawn
from polyak.core.types import Spec
from polyak.networks.renorm import Renormalisation
from polyak.networks.torsos import Design


@dataclass(frozen=True, kw_only=True)
class CrossQ(Soft):
    """SAC with batch renormalisation in place of a target network (Bhatt et al. 2024).

        Q(s, a), Q(s', a') = one pass over both
        y = r + g·(min Qᵢ(s', a') − α·log π(a'|s'))

    The paper's critics are 2048 wide.
    """

    name = "crossq"

    tau: float = withdrawn(1.0)
    target_period: int = withdrawn(1)
    learning_rate: float = 1e-3
    adam_beta1: float = 0.5
    actor_delay: int = 3
    renorm_step: float = setting(0.01, "Step size of the running statistics.", FRACTION)
    renorm_warm_up: int = setting(
        100_000, "A network's first steps, which use plain BatchNorm.", Range(0, 2**24)
    )

    def design(
        self, hidden: tuple[int, ...] | None = None, layer_norm: bool | None = None
    ) -> Design:
        rule = Renormalisation(self.renorm_step, self.renorm_warm_up)
        return replace(super().design(hidden, layer_norm), renorm=rule)

    def build(self, spec: Spec) -> CrossQAgent:
        return self.agent(CrossQAgent, spec)
