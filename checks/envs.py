"""Small tasks, each made to show one property."""

import itertools
import os
import signal

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from tests.distributed.envs import first_to


class Chain(gymnasium.Env):
    """Action 1 moves on and action 0 gives up. Only moving on from the last state pays."""

    def __init__(self, length=3, prize=1.0):
        self.observation_space, self.action_space = Discrete(length + 1), Discrete(2)
        self.length, self.prize = length, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position += action
        won = self.position == self.length
        return self.position, self.prize * won, won or action == 0, False, {}


class Switchboard:
    """22 switches of 3 positions. Each of 4 cues asks for its own setting of them all.

    The reward is the share of switches that are right, so chance gets 1/3.
    """

    default_params = None
    wanted = np.random.default_rng(0).integers(3, size=(4, 22))

    def observation_space(self, params):
        return Discrete(4)

    def action_space(self, params):
        return MultiDiscrete([3] * 22)

    def reset(self, key, params):
        cue = jax.random.randint(key, (), 0, 4)
        return cue, cue

    def step(self, key, cue, action, params):
        reward = (action == jnp.asarray(self.wanted)[cue]).mean()
        fresh, _ = self.reset(key, params)
        return fresh, fresh, reward, jnp.bool_(True), jnp.bool_(False), {"final_observation": cue}


class ScaledCatch:
    """gymnax's Catch with its rewards multiplied."""

    default_params = None

    def __init__(self, scale):
        import gymnax

        self.scale, (self.env, self.params) = scale, gymnax.make("Catch-bsuite")

    def observation_space(self, params):
        return self.env.observation_space(self.params)

    def action_space(self, params):
        return self.env.action_space(self.params)

    def reset(self, key, params):
        return self.env.reset(key, self.params)

    def step(self, key, state, action, params):
        obs, state, reward, *rest = self.env.step(key, state, action, self.params)
        return obs, state, self.scale * reward, *rest


class CountingTaxi(gymnasium.Wrapper):
    """Taxi, counting the actions that its mask forbids. It can hide that mask."""

    illegal = 0

    def __init__(self, show_mask):
        newest = max(name for name in gymnasium.registry if name.startswith("Taxi-v"))
        super().__init__(gymnasium.make(newest))
        self.show_mask = show_mask

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        return obs, self.remember(info)

    def step(self, action):
        CountingTaxi.illegal += int(not self.mask[action])
        *result, info = self.env.step(action)
        return *result, self.remember(info)

    def remember(self, info):
        self.mask = info["action_mask"]
        return info if self.show_mask else {}


def mortal_pendulum(folder=None, dies_at=None):
    """The first copy to take `dies_at` steps kills its process."""
    calls = itertools.count(1)

    def count(reward):
        if next(calls) == dies_at and first_to(folder, "die"):
            os.kill(os.getpid(), signal.SIGKILL)
        return reward

    return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), count)
