"""Goal environments with the interface of Gymnasium-Robotics."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from tests.support.envs import action_space

KEYS = ("observation", "achieved_goal", "desired_goal")


class BitFlip(gymnasium.Env):
    """Flip one bit a step until all match the goal (Andrychowicz et al. 2017). It pays 0 or −1."""

    def __init__(self, bits=15):
        self.observation_space = Dict({key: MultiBinary(bits) for key in KEYS})
        self.action_space, self.bits = Discrete(bits), bits

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.state, self.goal) = 0, self.np_random.integers(2, size=(2, self.bits))
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        self.state[action] ^= 1
        reward = self.compute_reward(self.state, self.goal, {})
        won = reward == 0
        return self.observe(), reward, won, self.time == self.bits, {"is_success": won}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -float((achieved_goal != desired_goal).any())

    def observe(self):
        return dict(zip(KEYS, np.int8([self.state, self.state, self.goal]), strict=True))


class March(gymnasium.Env):
    """Passes 1, 2, 3, 4 whatever is done, and wants 9. Each step also costs its `info["toll"]`."""

    def __init__(self, continuous=False, goal=9, falls=False):
        self.observation_space = Dict({key: Box(0, 9, (1,)) for key in KEYS})
        self.action_space, self.goal, self.falls = action_space(continuous), goal, falls

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        obs, info = self.observe(), {"toll": self.time / 8}
        reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info)
        return obs, reward, self.falls and self.time == 4, self.time == 4, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        """It is not symmetric, so a swap of the two goals shows."""
        return float(achieved_goal[0] - desired_goal[0]) - info["toll"]

    def observe(self):
        return dict(zip(KEYS, np.float32([[self.time], [self.time], [self.goal]]), strict=True))


class MarchThatArrives(March):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return achieved_goal[0] == desired_goal[0]
