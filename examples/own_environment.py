"""Your own Gymnasium environment. From the command:

polyak train dqn examples/own_environment.py:Corridor --env-kwargs length=6 --steps 5000
"""

import gymnasium

import polyak


class Corridor(gymnasium.Env):
    """Walk left or right to the far end. Each step costs 1."""

    def __init__(self, length=5):
        self.length = length
        self.observation_space = gymnasium.spaces.Discrete(length)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = 0, 0
        return self.position, {}

    def step(self, action):
        self.position, self.time = max(self.position + (1 if action else -1), 0), self.time + 1
        terminated = self.position == self.length - 1
        truncated = self.time == 50  # a time limit is not a termination
        return self.position, -1.0, terminated, truncated, {"is_success": terminated}


def main(steps=5_000):
    algorithm = polyak.DQN(hidden=(32,), learning_rate=3e-3, target_period=50)
    run = polyak.train(algorithm, Corridor, env_kwargs={"length": 6}, steps=steps)
    return polyak.evaluate(run.policy, Corridor(length=6), episodes=1)


if __name__ == "__main__":
    print(main())
