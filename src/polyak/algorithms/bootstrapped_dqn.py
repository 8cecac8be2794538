"""Bootstrapped DQN."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from polyak.agents.discrete import targets
from polyak.agents.discrete.q_agent import BootstrappedAgent
from polyak.algorithms.settings.discrete import EpsilonGreedyQ, ReplayQ
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.settings import COUNT, FRACTION, NON_NEGATIVE, Range, setting
from polyak.core.types import Spec
from polyak.networks.discrete import QEnsemble


@dataclass(frozen=True, kw_only=True)
class BootstrappedDQN(EpsilonGreedyQ, ReplayQ, NStepReplay):
    """An ensemble that explores by following one head an episode (Osband et al. 2016, 2018).

        yₖ = r + g·Q'ₖ(s', argmax Qₖ(s', ·)),  Qₖ = networkₖ + prior_scale·priorₖ
        loss = Σ maskₖ·ℓ(δₖ) / Σ maskₖ

    Each row is stored with a Bernoulli bit for each head. Evaluation takes a vote.
    """

    name = "bootstrapped-dqn"
    has_heads = True
    can_teach = False

    hidden: tuple[int, ...] = (50, 50)
    learning_rate: float = 1e-3
    target_period: int = 20
    epsilon_start: float = 0.0
    epsilon_end: float = 0.0
    heads: int = setting(10, "Size of the ensemble.", Range(2, COUNT.high), fixed=True)
    shared_torso: bool = setting(False, "Heads on one torso, not separate networks.", fixed=True)
    keep_probability: float = setting(0.5, "Chance that a head learns from a row.", FRACTION)
    prior_scale: float = setting(
        5.0, "Weight of each head's fixed random prior; 0 has none.", NON_NEGATIVE, fixed=True
    )
    double: bool = setting(True, "Bootstrap with Double Q.")

    def build(self, spec: Spec) -> BootstrappedAgent:
        single = self.q_function(spec)
        make: Callable = single.make_network
        ensemble: Callable = (
            partial(make, heads=self.heads)
            if self.shared_torso
            else partial(QEnsemble, make, self.heads)
        )
        return BootstrappedAgent(
            q=dataclasses.replace(single, make_network=ensemble, prior_scale=self.prior_scale),
            rule=targets.double_q if self.double else targets.max_q,
            exploration=self.exploration(),
            heads=self.heads,
            keep_probability=self.keep_probability,
        )
