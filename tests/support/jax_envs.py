"""The tiny environments again, with gymnax's interface but without gymnax."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tests.support.envs import action_space


class AutoReset:
    """Subclasses give `begin(key)` and `advance(key, obs, time, action)`."""

    default_params = None
    size = 2

    def __init__(self, continuous=False):
        self.continuous = continuous

    def observation_space(self, params):
        return Box(-np.inf, np.inf, (self.size,))

    def action_space(self, params):
        return action_space(self.continuous)

    def reset(self, key, params):
        obs = self.begin(key)
        return obs, (obs, jnp.int32(0))

    def step(self, key, state, action, params):
        step_key, reset_key = jax.random.split(key)
        time = state[1] + 1
        last, reward, terminated, truncated = self.advance(step_key, state[0], time, action)
        ended = terminated | truncated
        obs = jnp.where(ended, self.begin(reset_key), last)
        state = (obs, jnp.where(ended, 0, time))
        return obs, state, reward, terminated, truncated, {"final_observation": last}


class JaxLatch(AutoReset):
    def begin(self, key):
        return jnp.array([1.0, 0.0])

    def advance(self, key, obs, time, action):
        return jnp.array([0.0, 1.0]), obs[1], jnp.bool_(False), time == 2


class JaxDrift(AutoReset):
    size = 4

    def begin(self, key):
        return jax.random.normal(key, (4,))

    def advance(self, key, obs, time, action):
        obs = obs + 0.3 * jnp.sin(action.sum() + jnp.arange(4)) + 0.2 * self.begin(key)
        return obs, obs[1], obs[0] > 1.5, time >= 7
