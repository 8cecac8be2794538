"""Soft actor-critic, in its final form and in its first, which has a value network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak.agents.continuous.actor_critic import (
    ActorCriticState,
    GaussianActorCritic,
    Parts,
    draw,
)
from polyak.agents.continuous.critic_heads import NextValue
from polyak.agents.periodic import every
from polyak.agents.temperature import Temperature
from polyak.agents.trained import Trained
from polyak.core.agent import TDErrors
from polyak.core.types import Batch, Clock, Inputs, Metrics, stored
from polyak.networks.continuous import Critics, GaussianActor, Network
from polyak.networks.renorm import Statistics


class PolicySample(NamedTuple):
    """Fresh actions from the policy at a batch's states, as the actor's loss sees them.

    Attributes:
        action: The actions, in [-1, 1].
        log_prob: log π of each.
        q: The critics' value of each.
        mean: The mean of the Gaussian, before the tanh.
        log_std: The log of its standard deviation.
    """

    action: Float[Array, "batch action"]
    log_prob: Float[Array, " batch"]
    q: Float[Array, " batch"]
    mean: Float[Array, "batch action"]
    log_std: Float[Array, "batch action"]


def _soft_loss(sample: PolicySample, alpha: Float[Array, ""] | float) -> Float[Array, ""]:
    return (alpha * sample.log_prob - sample.q).mean()


def _update_actor(
    parts: Parts,
    actor: Trained,
    key: PRNGKeyArray,
    batch: Batch,
    clock: Clock,
    *,
    value_of: Callable[[Float[Array, "batch action"]], Float[Array, " batch"]],
    loss_of: Callable[[PolicySample], Float[Array, ""]],
) -> tuple[Trained, PolicySample, Metrics]:
    """One step of the actor. `value_of` gives Q for actions at the batch's states."""
    network_key, noise_key = jax.random.split(key)

    def loss(online: GaussianActor) -> tuple[Array, PolicySample, Statistics]:
        gaussian, statistics = online.forward(batch.obs, network_key)
        action, log_prob = draw(gaussian, noise_key)
        sample = PolicySample(action, log_prob, value_of(action), *gaussian)
        anchor = parts.anchor_loss(jnp.tanh(sample.mean), sample.q, batch, clock)
        return loss_of(sample) + anchor, sample, statistics

    actor, sample, metrics = parts.actor_optimizer.descend("actor", actor, loss, clock)
    metrics |= {"policy_q": sample.q.mean(), "entropy": -sample.log_prob.mean()}
    return actor, sample, metrics


class NextAction(NamedTuple):
    """The policy's draw at s', and its entropy bonus −α·log π."""

    action: Float[Array, "batch action"]
    bonus: Float[Array, "batch 1"]


class SACState(ActorCriticState):
    log_alpha: Trained | None = stored("log_alpha")


@dataclass(frozen=True, kw_only=True)
class SACAgent(GaussianActorCritic[SACState]):
    """The learner of soft actor-critic (Haarnoja et al. 2018b).

    An update fits the critics and moves their targets. Every `actor_delay` updates, it then steps
    the actor and the temperature α. To change one piece, override `next_value`, `policy_value` or
    `actor_loss`, and build your class with `SAC.agent`. `examples/change_sac.py` does that.

    Attributes:
        parts: The networks' designs, their optimisers, the critics' loss and the target update.
        temperature: How α is held fixed or learnt.
        target_entropy: The entropy that a learnt α steers the policy towards.
        actor_delay: Critic updates for each update of the actor and of α.
    """

    temperature: Temperature
    target_entropy: float
    actor_delay: int

    def init(self, key: PRNGKeyArray) -> SACState:
        actor_key, critic_key = jax.random.split(key)
        return SACState(
            actor=self.parts.new_gaussian_actor(actor_key),
            critics=self._new_critics(critic_key),
            log_alpha=self.temperature.init(),
        )

    def update(
        self, state: SACState, key: PRNGKeyArray, batch: Batch, clock: Clock
    ) -> tuple[SACState, TDErrors, Metrics]:
        noise_key, critic_key, actor_key, value_key = jax.random.split(key, 4)
        alpha = self.temperature.value(state.log_alpha)

        action, log_prob = draw(state.actor.online(batch.next_obs), noise_key)
        ahead = NextAction(action, bonus=-alpha * log_prob[:, None])
        critics, errors, metrics = self._update_critics(
            state.critics, critic_key, batch, ahead, clock
        )
        for_actor = self.parts.critics_for_actor(state.critics, critics)

        def improve(policy: tuple, judge: Critics) -> tuple[tuple, Metrics]:
            actor, log_alpha = policy
            actor, sample, of_actor = _update_actor(
                self.parts,
                actor,
                actor_key,
                batch,
                clock,
                value_of=lambda action: self.policy_value(judge, value_key, batch.obs, action),
                loss_of=lambda sample: self.actor_loss(sample, alpha, batch),
            )
            log_alpha, of_alpha = self.temperature.update(
                log_alpha, clock, log_prob=sample.log_prob, target=self.target_entropy
            )
            return (actor, log_alpha), of_actor | of_alpha | {"alpha": alpha}

        (actor, log_alpha), policy_metrics = every(
            self.actor_delay, clock, improve, (state.actor, state.log_alpha), for_actor
        )
        return SACState(actor, critics, log_alpha), errors, metrics | policy_metrics

    def next_value(
        self, critics: Trained[Critics], obs: Inputs, action: Float[Array, "batch action"]
    ) -> NextValue:
        """The value that the critics' target bootstraps from: min Q'ᵢ(s', a').

        The entropy bonus is added to it afterwards.

        Args:
            critics: The critics. `critics.target(obs, action)` has a column for each.
            obs: The next observations s'.
            action: The policy's actions a' there.

        Returns:
            One column that all critics share, or a column for each critic. With `critic_atoms`,
            this method returns the lower critic's whole distribution. An override may still return
            numbers, which count as certain returns.
        """
        return self.parts.lowest(critics.target, obs, action)

    def policy_value(
        self, critics: Critics, key: PRNGKeyArray, obs: Inputs, action: Float[Array, "batch action"]
    ) -> Float[Array, " batch"]:
        """The value that the actor ascends: min Qᵢ(s, a).

        Args:
            critics: The online critics. `critics(obs, action)` has a column for each.
            key: Randomness, for critics with dropout.
            obs: The batch's observations.
            action: The policy's actions there.

        Returns:
            One value for each row.
        """
        return critics(obs, action).min(-1)

    def actor_loss(
        self, sample: PolicySample, alpha: Float[Array, ""], batch: Batch
    ) -> Float[Array, ""]:
        """The loss that the actor descends: mean(α·log π − Q).

        Args:
            sample: Fresh actions from the policy, with their `log_prob` and `q`.
            alpha: The temperature.
            batch: The transitions.

        Returns:
            One number.
        """
        return _soft_loss(sample, alpha)

    def _new_critics(self, key: PRNGKeyArray) -> Trained[Critics]:
        return self.parts.new_critics(key)

    def _update_critics(
        self,
        critics: Trained[Critics],
        key: PRNGKeyArray,
        batch: Batch,
        ahead: NextAction,
        clock: Clock,
    ) -> tuple[Trained[Critics], TDErrors, Metrics]:
        value = self.next_value(critics, batch.next_obs, ahead.action) + ahead.bonus
        return self.parts.fit_critics(critics, key, batch, value, clock)


class SACVState(ActorCriticState):
    value: Trained[Network] = stored("value")


@dataclass(frozen=True, kw_only=True)
class SACVAgent(GaussianActorCritic[SACVState]):
    """An update steps the critics, the actor and the value network, which alone has a target."""

    alpha: float
    output_penalty: float

    def init(self, key: PRNGKeyArray) -> SACVState:
        actor_key, critic_key, value_key = jax.random.split(key, 3)
        value = Network(self.parts.spec, 1, self.parts.critic_design, value_key)
        return SACVState(
            actor=self.parts.new_gaussian_actor(actor_key),
            critics=self.parts.new_critics(critic_key, target=False),
            value=self.parts.critic_optimizer.init(value, target=True),
        )

    def update(
        self, state: SACVState, key: PRNGKeyArray, batch: Batch, clock: Clock
    ) -> tuple[SACVState, TDErrors, Metrics]:
        critic_key, actor_key, value_key = jax.random.split(key, 3)
        critics, errors, metrics = self.parts.fit_critics(
            state.critics, critic_key, batch, state.value.target(batch.next_obs), clock
        )
        for_actor = self.parts.critics_for_actor(state.critics, critics)
        actor, sample, actor_metrics = _update_actor(
            self.parts,
            state.actor,
            actor_key,
            batch,
            clock,
            value_of=lambda action: for_actor(batch.obs, action).min(-1),
            loss_of=self._actor_loss,
        )
        target = sample.q - self.alpha * sample.log_prob

        def loss(online: Network) -> tuple[Array, Array]:
            v = online(batch.obs, value_key)[:, 0]
            return self.parts.loss(v, target, batch.weight).mean(), v.mean()

        value, v, value_metrics = self.parts.critic_optimizer.descend(
            "value", state.value, loss, clock, self.parts.tracking
        )
        metrics |= actor_metrics | value_metrics | {"v": v, "alpha": jnp.float32(self.alpha)}
        return SACVState(actor, critics, value), errors, metrics

    def _actor_loss(self, sample: PolicySample) -> Float[Array, ""]:
        size = (sample.mean**2).mean() + (sample.log_std**2).mean()
        return _soft_loss(sample, self.alpha) + self.output_penalty * size
