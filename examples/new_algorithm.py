"""Advantage learning: y = r + g·max Q'(s', ·) − k·(max Q'(s, ·) − Q'(s, a)).

polyak train examples/new_algorithm.py:AdvantageLearning CartPole-v1 --steps 30000 --gap 0.5
"""

from dataclasses import dataclass

import jax

from polyak import losses, parts


@dataclass(frozen=True, kw_only=True)
class AdvantageLearning(parts.NStepReplay):
    name = "advantage-learning"
    action_kinds = ("discrete",)

    batch_size: int = 64
    gap: float = parts.setting(0.5, "k: action gaps grow by 1/(1 − k).", parts.Range(0, 1))
    epsilon: float = parts.setting(0.1, "Share of random actions.", parts.Range(0, 1))

    def build(self, spec):
        return AdvantageAgent(self, spec)


class AdvantageAgent(parts.Agent):
    def __init__(self, settings, spec):
        self.settings, self.spec = settings, spec
        self.optimizer, self.tracking = parts.Optimizer(rate=1e-3), parts.Tracking(0.01, 1)

    def init(self, key):
        network = parts.Network(self.spec, self.spec.action_size, parts.Design((64, 64)), key)
        return self.optimizer.init(network, target=True)

    def act(self, state, obs, mask):
        return losses.greedy(state.online(obs), mask)

    def explore(self, state, key, obs, mask, carry, clock):
        chances = losses.epsilon_greedy(state.online(obs), self.settings.epsilon, mask)
        return jax.random.categorical(key, jax.numpy.log(chances)), carry

    def value(self, state, obs, action):
        return losses.take(state.online(obs), action)

    def update(self, state, key, batch, clock):
        here, there = state.target(batch.obs), state.target(batch.next_obs)
        regret = losses.max_value(here, batch.mask) - losses.take(here, batch.action)
        reward = batch.reward - self.settings.gap * regret
        best = losses.max_value(there, batch.next_mask)
        target = losses.td_target(reward=reward, discount=batch.discount, next_value=best)

        def loss(network):
            errors = target - losses.take(network(batch.obs), batch.action)
            return (batch.weight * losses.huber(errors, None)).mean(), errors

        state, errors, metrics = self.optimizer.descend("critic", state, loss, clock)
        return self.tracking.follow(state, clock), errors, metrics
