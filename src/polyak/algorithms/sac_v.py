"""SAC with a value network."""

from dataclasses import dataclass

from polyak.agents.continuous.sac import SACVAgent
from polyak.algorithms.settings.continuous import PolicyGradient
from polyak.core.settings import NON_NEGATIVE, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class SACV(PolicyGradient):
    """The first soft actor-critic, with a value network (Haarnoja et al. 2018a).

        Q target:  r + g·V'(s')
        V target:  min Qᵢ(s, ã) − α·log π(ã|s),  ã ~ π(·|s)

    Only V has a target network. The actor's loss is SAC's plus a penalty on its outputs. The
    paper scales the rewards; a fixed α has the same effect and keeps Q in the reward's units.
    The default networks and batch are half the paper's, and the rate higher, to suit a CPU.
    """

    name = "sac-v"

    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    learning_rate: float = 1e-3
    max_grad_norm: float | None = 10.0
    alpha: float = setting(0.2, "Weight of the entropy.", NON_NEGATIVE)
    output_penalty: float = setting(
        0.001, "Weight of mean μ² + mean (log σ)² in the actor's loss.", NON_NEGATIVE
    )

    def build(self, spec: Spec) -> SACVAgent:
        return SACVAgent(
            parts=self.parts(spec),
            alpha=self.alpha,
            output_penalty=self.output_penalty,
        )
