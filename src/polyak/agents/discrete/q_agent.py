"""Agents that act on one Q-function and train it towards one target rule."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polyak import losses
from polyak.agents.discrete.exploration import Exploration, exploration_metrics
from polyak.agents.discrete.q_function import QFunction, QState
from polyak.agents.discrete.targets import Lookahead, TargetRule, per_unit
from polyak.core.agent import Agent, Carry, TDErrors
from polyak.core.types import Actions, Batch, Clock, Inputs, Mask, Metrics
from polyak.networks.discrete import QValues


@dataclass(frozen=True, kw_only=True)
class ActsOnQ(Agent[QState]):
    """Each unit of the Q-function is one branch of the action; a plain action has one."""

    q: QFunction
    exploration: Exploration

    def init(self, key: PRNGKeyArray) -> QState:
        return self.q.init(key)

    def act(self, state: QState, obs: Inputs, mask: Mask) -> Actions:
        q = self.q.deployed(state, obs)
        return self._as_actions(losses.greedy(q, self.q.legal(mask, q.shape[:1])))

    def explore(
        self, state: QState, key: PRNGKeyArray, obs: Inputs, mask: Mask, carry: Carry, clock: Clock
    ) -> tuple[Actions, Carry]:
        return self._sample(key, self.q.online(state, obs), mask, clock), carry

    def value(self, state: QState, obs: Inputs, action: Actions) -> Float[Array, " batch"]:
        return losses.take(self.q.online(state, obs), action.reshape(len(action), -1)).mean(-1)

    def _sample(self, key: PRNGKeyArray, q: QValues, mask: Mask, clock: Clock) -> Actions:
        probabilities = self.exploration(q, self.q.legal(mask, q.shape[:1]), clock)
        return self._as_actions(jax.random.categorical(key, jnp.log(probabilities)))

    def _as_actions(self, chosen: Array) -> Actions:
        return chosen.reshape(-1, *self.q.spec.action_shape).astype(jnp.int32)


@dataclass(frozen=True, kw_only=True)
class QAgent(ActsOnQ):
    """It steps Q(s, a) towards the target that its rule gives."""

    rule: TargetRule

    def update(
        self, state: QState, key: PRNGKeyArray, batch: Batch, clock: Clock
    ) -> tuple[QState, TDErrors, Metrics]:
        return self.learn(state, key, batch, clock, self.lookahead(state, batch, clock))

    def lookahead(self, state: QState, batch: Batch, clock: Clock) -> Lookahead:
        """This agent's view of the next states."""
        online = self.q.online(state, batch.next_obs)
        legal = self.q.legal(batch.next_mask, batch.reward.shape)
        target = self.q.target(state, batch.next_obs)
        return Lookahead(online, target, legal, self.exploration(online, legal, clock))

    def learn(
        self, state: QState, key: PRNGKeyArray, batch: Batch, clock: Clock, ahead: Lookahead
    ) -> tuple[QState, TDErrors, Metrics]:
        """One update, with targets made from `ahead`."""
        shaping_key, network_key = jax.random.split(key)
        state, errors, metrics = self.q.fit(
            state,
            network_key,
            batch,
            clock,
            predict=lambda q: losses.take(q, per_unit(batch.action, batch)),
            target=self.rule(self.q.shaped(state, shaping_key, batch), ahead),
            include=self._included(batch),
        )
        return state, errors, metrics | exploration_metrics(self.exploration, clock)

    def _included(self, batch: Batch) -> Mask:
        return None if batch.valid is None else batch.valid[..., None]


@dataclass(frozen=True, kw_only=True)
class BootstrappedAgent(QAgent):
    """Each unit is one head, which learns from its own share of the rows.

    One head acts for a whole episode, and the heads vote in evaluation.
    """

    heads: int
    keep_probability: float

    def act(self, state: QState, obs: Inputs, mask: Mask) -> Actions:
        q = self.q.deployed(state, obs)
        votes = losses.votes(q, self.q.legal(mask, q.shape[:1]))
        return losses.greedy(q.mean(-2), votes == votes.max(-1, keepdims=True))

    def start_episodes(self, key: PRNGKeyArray, count: int) -> Carry:
        return jax.random.randint(key, (count,), 0, self.heads, jnp.int32)

    def explore(
        self, state: QState, key: PRNGKeyArray, obs: Inputs, mask: Mask, carry: Carry, clock: Clock
    ) -> tuple[Actions, Carry]:
        q = jnp.take_along_axis(self.q.online(state, obs), carry[:, None, None], axis=1)
        return self._sample(key, q, mask, clock), carry

    def extras(self, key: PRNGKeyArray, count: int) -> dict[str, Array]:
        return {"heads": jax.random.bernoulli(key, self.keep_probability, (count, self.heads))}

    def _included(self, batch: Batch) -> Mask:
        return batch.extras["heads"]
