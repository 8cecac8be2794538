"""How collection grows with actors, and what a learner pays for them. Use a quiet machine.

It starts Ray, which asks a cloud provider's metadata address, so `make bench-actors` gives it a
network namespace with nothing but loopback.
"""

import time

import gymnasium
import numpy as np

import polyak

SLEEP, SETTLING_SECONDS, SECONDS = 0.02, 3.0, 10.0
NO_LEARNING = {"learning_starts": 10**9, "hidden": (256, 256)}


class Sleepy(gymnasium.Env):
    """HalfCheetah's spaces, and nothing to compute."""

    observation_space = gymnasium.spaces.Box(-1, 1, (17,))
    action_space = gymnasium.spaces.Box(-1, 1, (6,))

    def __init__(self, sleep):
        self.sleep = sleep

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(17, np.float32), {}

    def step(self, action):
        time.sleep(self.sleep)
        self.time += 1
        return np.zeros(17, np.float32), 0.0, False, self.time == 50, {}


class Meter(polyak.Callback):
    """Starts once every actor has finished an episode and the machine has settled."""

    def __init__(self, envs):
        self.unheard, self.marks, self.since = set(range(envs)), [], None

    def on_episode_end(self, run, episode):
        self.unheard.discard(episode.env)
        now = time.monotonic()
        self.since = self.since or (None if self.unheard else now + SETTLING_SECONDS)
        if self.since and now >= self.since:
            self.marks.append((now, time.process_time(), run.steps))
            if now >= self.marks[0][0] + SECONDS:
                run.stop()


def measure(actors, envs, sleep):
    """Steps a second, and the learner's processor time for a step in microseconds."""
    meter = Meter(envs)
    polyak.train(
        polyak.SAC(num_envs=envs, **NO_LEARNING),
        Sleepy,
        env_kwargs={"sleep": sleep},
        actors=actors,
        max_seconds=600,
        callbacks=[meter],
    )
    seconds, busy, steps = np.subtract(meter.marks[-1], meter.marks[0])
    return steps / seconds, 1e6 * busy / steps


if __name__ == "__main__":
    print("| Actors | Environments | Sleep, ms | Steps/s | Learner's CPU, µs a step |")
    print("|---|---|---|---|---|")
    for actors, envs, sleep in [(1, 1, SLEEP), (8, 8, SLEEP), (1, 1, 0), (1, 32, 0)]:
        rate, cost = measure(actors, envs, sleep)
        print(f"| {actors} | {envs} | {1000 * sleep:.0f} | {rate:,.0f} | {cost:,.0f} |", flush=True)
