"""Measure one case with Stable-Baselines3 or SBX. It runs in the peers' own environment."""

import json
import sys
import time

from cases import CASES, WARM_UP


def measure(library, case):
    """Steps per second after warm-up and compilation, and the seconds to the first update."""
    started = time.monotonic()
    package = __import__({"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    from stable_baselines3.common.noise import NormalActionNoise

    settings = {
        "learning_rate": 3e-4,
        "buffer_size": case.buffer_size,
        "learning_starts": WARM_UP,
        "batch_size": case.batch_size,
        "train_freq": 1,
        "gradient_steps": 1,
        "policy_kwargs": {"net_arch": list(case.hidden)},
    }
    if case.algorithm == "td3":
        settings["action_noise"] = NormalActionNoise([0.0] * 6, [0.1] * 6)
    if case.algorithm == "dqn":
        settings |= {"target_update_interval": 250, "exploration_fraction": 0.5}
    model = getattr(package, case.algorithm.upper())("MlpPolicy", case.env, seed=0, **settings)

    times = {}

    def note(*_):
        times[model.num_timesteps] = time.monotonic()
        return True

    model.learn(case.last_step, callback=note)
    return {
        "rate": case.measured / (times[case.last_step] - times[case.last_step - case.measured]),
        "startup": times[WARM_UP + 2] - started,
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], CASES[sys.argv[2]])))
