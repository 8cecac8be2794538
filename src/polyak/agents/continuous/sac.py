"""Soft actor-critic, in its final form and in its first, which has a value network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
from polyak.agents.optimizer import Trained, every
from polyak.agents.temperature import Temperature
from polyak.core.agent import TDErrors
from polyak.core.types import Batch, Clock, Inputs, Metrics, stored
from polyak.networks.continuous import Critics, GaussianActor, Network


class _Sampled(NamedTuple):
    """What the actor's loss saw at fresh actions from the policy."""

    log_prob: Float[Array, " batch"]
    q: Float[Array, " batch"]


def _improve(
    parts: Parts,
    actor: Trained,
    judge: Callable[[Float[Array, "batch action"]], Float[Array, " batch"]],
    key: PRNGKeyArray,
    batch: Batch,
    clock: Clock,
    *,
    alpha: Float[Array, ""],
    output_penalty: float = 0.0,
) -> tuple[Trained, _Sampled, Metrics]:
    """One step down mean(α·log π − Q), where `judge` gives Q for actions at the batch's states."""
    network_key, noise_key = jax.random.split(key)

    def loss(online: GaussianActor) -> tuple[Array, _Sampled]:
        mean, log_std = online(batch.obs, network_key)
        action, log_prob = draw((mean, log_std), noise_key)
        q = judge(action)
        total = (alpha * log_prob - q).mean()
        if output_penalty:
            total += output_penalty * ((mean**2).mean() + (log_std**2).mean())
        return total, _Sampled(log_prob, q)

    actor, sampled, metrics = parts.actor_optimizer.descend("actor", actor, loss, clock)
    metrics |= {"policy_q": sampled.q.mean(), "entropy": -sampled.log_prob.mean(), "alpha": alpha}
    return actor, sampled, metrics


class Following(NamedTuple):
    """The policy's draw at s', and its entropy bonus −α·log π."""

    action: Float[Array, "batch action"]
    bonus: Float[Array, "batch 1"]


class SACState(ActorCriticState):
    log_alpha: Trained | None = stored("log_alpha")


@dataclass(frozen=True, kw_only=True)
class SACAgent(GaussianActorCritic[SACState]):
    """Critics, actor, temperature, targets. Its descendants differ in their critics alone."""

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
        noise_key, critic_key, actor_key, judge_key = jax.random.split(key, 4)
        alpha = self.temperature.value(state.log_alpha)

        action, log_prob = draw(state.actor.online(batch.next_obs), noise_key)
        following = Following(action, bonus=-alpha * log_prob[:, None])
        critics, errors, metrics = self._fit(state.critics, critic_key, batch, following, clock)
        judge = partial(
            self._judged, self.parts.judges(state.critics, critics), judge_key, batch.obs
        )

        def improve(policy: tuple) -> tuple[tuple, Metrics]:
            actor, log_alpha = policy
            actor, sampled, of_actor = _improve(
                self.parts, actor, judge, actor_key, batch, clock, alpha=alpha
            )
            log_alpha, of_alpha = self.temperature.update(
                log_alpha, clock, log_prob=sampled.log_prob, target=self.target_entropy
            )
            return (actor, log_alpha), of_actor | of_alpha

        (actor, log_alpha), policy_metrics = every(
            self.actor_delay, clock, improve, (state.actor, state.log_alpha)
        )
        critics = self.parts.tracking.follow(critics, clock)
        return SACState(actor, critics, log_alpha), errors, metrics | policy_metrics

    def _new_critics(self, key: PRNGKeyArray) -> Trained[Critics]:
        return self.parts.new_critics(key)

    def _fit(
        self,
        critics: Trained[Critics],
        key: PRNGKeyArray,
        batch: Batch,
        following: Following,
        clock: Clock,
    ) -> tuple[Trained[Critics], TDErrors, Metrics]:
        """The critics' step."""
        q = critics.target(batch.next_obs, following.action).min(-1, keepdims=True)
        return self.parts.fit_critics(critics, key, batch, q + following.bonus, clock)

    def _judged(
        self, judges: Critics, key: PRNGKeyArray, obs: Inputs, action: Float[Array, "batch action"]
    ) -> Float[Array, " batch"]:
        """The value that the actor ascends."""
        return judges(obs, action).min(-1)


class SACVState(ActorCriticState):
    value: Trained[Network] = stored("value")


@dataclass(frozen=True, kw_only=True)
class SACVAgent(GaussianActorCritic[SACVState]):
    """Critics, actor, value network, and the target of the value network alone."""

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
        judges = self.parts.judges(state.critics, critics)
        actor, sampled, actor_metrics = _improve(
            self.parts,
            state.actor,
            lambda action: judges(batch.obs, action).min(-1),
            actor_key,
            batch,
            clock,
            alpha=jnp.float32(self.alpha),
            output_penalty=self.output_penalty,
        )
        target = sampled.q - self.alpha * sampled.log_prob

        def loss(online: Network) -> tuple[Array, Array]:
            v = online(batch.obs, value_key)[:, 0]
            return self.parts.loss(v, target, batch.weight).mean(), v.mean()

        value, v, value_metrics = self.parts.critic_optimizer.descend(
            "value", state.value, loss, clock
        )
        state = SACVState(actor, critics, self.parts.tracking.follow(value, clock))
        return state, errors, metrics | actor_metrics | value_metrics | {"v": v}
