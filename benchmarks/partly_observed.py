"""Tasks that need memory. Importing this file registers them with Gymnasium."""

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

    Every action but the last is replaced by a random one before the agent is told what was applied
    """

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, continuous=False, delay=30):
        self.continuous, self.delay = continuous, delay
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.choice([-1, 1]), 0
        return np.array([self.cue, 0], np.float32), {}

    def step(self, action):
        is_positive = action[0] > 0 if self.continuous else action == 1
        is_asked, self.time = self.time == self.delay, self.time + 1
        reward = float(is_asked and is_positive == (self.cue > 0))
        return np.array([0, self.time == self.delay], np.float32), reward, is_asked, False, {}


def repeat_first():
    from popgym.envs.repeat_first import RepeatFirstEasy

    return RepeatFirstEasy()


TASKS = {
    "CartPolePositions": lambda: showing("CartPole-v1", [0, 2]),
    "PendulumAngle": lambda: showing("Pendulum-v1", [0, 1]),
    "PendulumVelocity": lambda: showing("Pendulum-v1", [2]),
    "Cue": Cue,
    "ContinuousCue": lambda: Cue(continuous=True),
    "RepeatFirstEasy": repeat_first,
}
