"""One environment with every awkward kind of observation, reward and action at once."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

LENGTH = 4
IMAGES = {  # with their channels. Most are small, since large ones need three layers
    "first": (Box(0, 255, (3, 8, 6), np.uint8), 3),
    "frames": (Box(0, 255, (4, 8, 6, 3), np.uint8), 12),
    "grey": (Box(0, 255, (64, 48), np.uint8), 1),
    "last": (Box(0, 1, (8, 6, 3)), 3),
    "planes": (Box(0, 1, (10, 10, 4), bool), 4),
}
OTHERS = Dict(
    arm=Dict(angle=Box(-1, 1, (), np.float64), holding=Box(0, 1, (2,), bool)),
    cards=Tuple([Discrete(4, start=2), MultiDiscrete([2, 3])]),
    grid=MultiBinary((2, 3)),
    stock=Box(0, 9, (2,), np.int64),
)
ACTIONS = {
    "continuous": Box(np.full((2, 3), -0.1), np.array([[0.1] * 3, [0.1, 0.1, -0.1]]), dtype=float),
    "discrete": Discrete(3, start=-1),
    "branching": MultiDiscrete([2, 4, 3], start=[5, -2, 0]),
}
REWARDS = (1, np.float64(1), np.ones(1), np.int8(1))


class Awkward(gymnasium.Env):
    """Counts to 4 in one array that it reuses, and ends with a NaN among numbers near 1000."""

    def __init__(self, actions, images=()):
        self.action_space = ACTIONS[actions]
        self.random = Dict(dict(OTHERS) | {name: IMAGES[name][0] for name in images})
        own = {"count": Box(0, LENGTH, (1,), np.int64), "altitude": Box(0, 2000, (2,), np.float64)}
        self.observation_space = Dict(dict(self.random) | own)
        self.count = np.zeros(1, np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.random.seed(seed)
        self.count[:] = 0
        return self.observe(), {}

    def observe(self):
        altitude = self.np_random.normal(1000, 1, 2) if self.count < LENGTH else [np.nan, np.inf]
        obs = self.random.sample() | {"count": self.count, "altitude": list(altitude)}
        return {key: obs[key] for key in self.np_random.permutation(list(obs)).tolist()}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.count += 1
        return self.observe(), REWARDS[self.count[0] - 1], self.count[0] == LENGTH, False, {}
