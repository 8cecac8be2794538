"""Your own loop and your own replay, around a `polyak.Learner`."""

import collections
import random

import gymnasium
import numpy as np

import polyak

FIELDS = ("obs", "action", "reward", "next_obs", "terminated")


def main(steps=30_000):
    env = gymnasium.make("CartPole-v1")
    learner = polyak.Learner("double-dqn", env.observation_space, env.action_space, seed=0)
    replay, chance = collections.deque(maxlen=50_000), random.Random(0)

    obs, _ = env.reset(seed=0)
    for step in range(1, steps + 1):
        action = learner.act(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        replay.append((obs, action, reward, next_obs, terminated))
        obs = next_obs
        if terminated or truncated:
            learner.end_episode()
            obs, _ = env.reset()

        if step > 500:
            columns = map(np.array, zip(*chance.choices(replay, k=64), strict=True))
            result = learner.update(**dict(zip(FIELDS, columns, strict=True)))
            if step % 1_000 == 0:
                error = abs(result.td_errors).mean()
                print(f"step {step}: Q {result.metrics['q']:.1f}, TD error {error:.2f}")
    return learner


if __name__ == "__main__":
    print(polyak.evaluate(main().policy, "CartPole-v1").mean)
