"""MPO."""

from dataclasses import dataclass

from polyak.agents.continuous.mpo import MPOAgent
from polyak.algorithms.settings.continuous import Continuous
from polyak.core.settings import COUNT, NON_NEGATIVE, POSITIVE, Range, setting
from polyak.core.types import Spec


@dataclass(frozen=True, kw_only=True)
class MPO(Continuous):
    """Maximum a posteriori policy optimisation (Abdolmaleki et al. 2018a, 2018b).

        y = r + g·min Q'ᵢ(s', tanh u'),  u' ~ π'(·|s')
        E-step:  w = softmax(Q'₁(s, tanh u)/η) over samples u ~ π'(·|s)
        M-step:  −Σ w·[log N(u; μ, σ') + log N(u; μ', σ)] + Σ (λμ·KLμ + λσ·KLσ)

    η is solved for exactly in each update, and each λ descends λ·(bound − KL). The critics
    learn from n-step returns, not Retrace, and actions are squashed by tanh.

    The spread's bound is looser than Acme's 1e-6, and its multiplier starts lower than Acme's
    1000. Those suit millions of updates: in a short run the spread would hardly move, and the
    optimiser's own noise would exceed the bound.
    """

    name = "mpo"

    hidden: tuple[int, ...] = (128, 128)
    layer_norm: bool = True
    learning_rate: float = 5e-4
    batch_size: int = 128
    tau: float = 1.0
    target_period: int = 100
    max_grad_norm: float | None = 40.0
    action_samples: int = setting(20, "Actions scored in each state.", Range(2, COUNT.high))
    kl_weights_bound: float = setting(0.1, "ε: bound on the KL of the E-step's weights.", POSITIVE)
    kl_mean_bound: float = setting(0.0025, "Bound on the KL from moving the mean.", POSITIVE)
    kl_std_bound: float = setting(1e-4, "Bound on the KL from changing the spread.", POSITIVE)
    kl_per_dimension: bool = setting(
        True, "Bound each action dimension's KLs, rather than their sums.", fixed=True
    )
    initial_dual_mean: float = setting(10.0, "λμ at the start, before its softplus.", fixed=True)
    initial_dual_std: float = setting(20.0, "λσ at the start, before its softplus.", fixed=True)
    dual_learning_rate: float = setting(1e-2, "Step size of the multipliers λ.", NON_NEGATIVE)

    def build(self, spec: Spec) -> MPOAgent:
        return MPOAgent(
            parts=self.parts(spec),
            action_samples=self.action_samples,
            epsilon=self.kl_weights_bound,
            kl_bounds=(self.kl_mean_bound, self.kl_std_bound),
            initial_duals=(self.initial_dual_mean, self.initial_dual_std),
            per_dimension=self.kl_per_dimension,
            dual_optimizer=self.dual_optimizer(self.dual_learning_rate),
        )
