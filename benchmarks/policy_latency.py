"""The time of one call of `policy.act`, for 64-64 networks."""

import time

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

import polyak

CASES = [("sac", "HalfCheetah-v5"), ("td3", "HalfCheetah-v5"), ("dqn", "CartPole-v1")]


def microseconds(policy, obs, calls=5_000):
    """The median and the 99th percentile."""
    policy.act(obs)
    times = []
    for _ in range(calls):
        began = time.perf_counter()
        policy.act(obs)
        times.append(time.perf_counter() - began)
    return "{:.0f} ({:.0f})".format(*np.percentile(times, [50, 99]) * 1e6)


if __name__ == "__main__":
    print("| Policy | One observation | 256 |\n|---|---|---|")
    for name, env in CASES:
        space = gymnasium.make(env).observation_space
        learner = polyak.Learner(
            name,
            space,
            gymnasium.make(env).action_space,
            hidden=(64, 64),
            normalize_observations=True,
        )
        times = [microseconds(learner.policy, s.sample()) for s in (space, batch_space(space, 256))]
        print(f"| `{name}`, {env} | {' | '.join(times)} |")
