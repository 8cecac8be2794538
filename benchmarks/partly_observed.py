"""Tasks that need memory, each with its seconds and the return to reach in them."""

from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def showing(env_id, indices):
    """A standard task that shows only some elements of its observation."""
    env = gym.make(env_id)
    space = spaces.Box(env.observation_space.low[indices], env.observation_space.high[indices])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[indices], space)


class Cue(gym.Env):
    """Shows -1 or 1 once, and asks for it `delay` steps later. A right answer pays 1.

    An agent sees its last action, so it could pass the cue on by repeating one. Until the question,
    a mask leaves a discrete agent no choice. A continuous one is tested with `scrambles_actions`.
    """

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, continuous=False, delay=30):
        self.continuous, self.delay = continuous, delay
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.choice([-1, 1]), 0
        return np.array([self.cue, 0], np.float32), self.info()

    def step(self, action):
        is_positive = action[0] > 0 if self.continuous else action == 1
        is_asked, self.time = self.time == self.delay, self.time + 1
        reward = float(is_asked and is_positive == (self.cue > 0))
        return (
            np.array([0, self.time == self.delay], np.float32),
            reward,
            is_asked,
            False,
            self.info(),
        )

    def info(self):
        return {} if self.continuous else {"action_mask": np.int8([1, self.time >= self.delay])}


def repeat_first():
    from popgym.envs.repeat_first import RepeatFirstEasy

    return RepeatFirstEasy()


class Task(NamedTuple):
    make: Callable
    seconds: int
    target: float
    episodes: int
    """Over which the final policy is evaluated."""
    scrambles_actions: bool = False
    """Whether evaluation tells the controller that each last action was a random one."""


TASKS = {
    "CartPolePositions": Task(lambda: showing("CartPole-v1", [0, 2]), 60, 475, 20),
    "PendulumAngle": Task(lambda: showing("Pendulum-v1", [0, 1]), 60, -200, 50),
    "Cue": Task(Cue, 120, 0.95, 200),
    "ContinuousCue": Task(lambda: Cue(continuous=True), 120, 0.95, 200, scrambles_actions=True),
    "PendulumVelocity": Task(lambda: showing("Pendulum-v1", [2]), 180, -250, 50),
    "RepeatFirstEasy": Task(repeat_first, 300, 0.9, 100),
}
