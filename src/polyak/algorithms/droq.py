"""DroQ."""

from dataclasses import dataclass, replace

from polyak.agents.continuous.actor_critic import Parts
from polyak.agents.continuous.soft_critics import DroQAgent
from polyak.algorithms.settings.continuous import Soft
from polyak.core.settings import Range, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class DroQ(Soft):
    """SAC with dropout in its critics, and 20 of their updates a step (Hiraoka et al. 2022).

    The target is SAC's, and the actor follows the mean of the critics. It saves environment steps
    at the cost of time. The default networks and batch are half the paper's, to suit a CPU.
    """

    name = "droq"

    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    layer_norm: bool = True
    actor_layer_norm: bool | None = False
    updates_per_step: float = 20.0
    actor_delay: int = 20
    dropout: float = setting(0.01, "Share of the critics' hidden units dropped.", Range(0, 0.99))

    def parts(self, spec: Spec) -> Parts:
        plain = super().parts(spec)
        return replace(plain, critic_design=replace(plain.critic_design, dropout=self.dropout))

    def build(self, spec: Spec) -> DroQAgent:
        return self.agent(DroQAgent, spec)
