"""One measurement of RLtools, in an environment of its own: it cannot share one with PyTorch."""

import json
import sys
import time

import gymnasium
import numpy as np
import rltools
from cases import CASES, EPISODES, TASKS, WARM_UP

MOST_STEPS = 2_000_000


def make_env(name):
    one = np.float32(1)
    return gymnasium.wrappers.RescaleAction(gymnasium.make(name), -one, one)


def throughput(name):
    """SAC with RLtools' defaults, which are the settings of its published benchmark."""
    case = CASES[name]
    sac = rltools.SAC(
        lambda: make_env(case.env), enable_evaluation=False, STEP_LIMIT=case.last_step
    )
    state, times = sac.State(0), {}
    for step in range(1, case.last_step + 1):
        state.step()
        if step in (WARM_UP, case.last_step - case.measured, case.last_step):
            times[step] = time.time()
    rate = case.measured / (times[case.last_step] - times[case.last_step - case.measured])
    return {"rate": rate, "first_update": times[WARM_UP] - WARM_UP / rate}


def returns(env, seed):
    """The final policy of the same SAC, and the returns on the way. Compiling is not counted."""
    ends = []

    class Noted(gymnasium.wrappers.RecordEpisodeStatistics):
        def step(self, action):
            *step, info = super().step(action)
            if "episode" in info:
                ends.append((time.time(), float(info["episode"]["r"])))
            return *step, info

    sac = rltools.SAC(
        lambda: Noted(make_env(env)),
        enable_evaluation=False,
        interface_name=env.replace("-", "_"),
        STEP_LIMIT=MOST_STEPS,
        EPISODE_STEP_LIMIT=gymnasium.spec(env).max_episode_steps,
    )
    started, state, steps = time.time(), sac.State(int(seed)), 0
    while time.time() - started < TASKS[env].seconds:
        state.step()
        steps += 1
    curve = [(when - started, value) for when, value in ends]
    found = [episode(make_env(env), state, int(seed) + 1_000 + i) for i in range(EPISODES)]
    return {"return": float(np.mean(found)), "steps": steps, "curve": curve}


def episode(env, state, seed):
    (obs, _), total, is_over = env.reset(seed=seed), 0.0, False
    while not is_over:
        obs, reward, terminated, truncated, _ = env.step(state.action(obs.astype(np.float32)))
        total, is_over = total + reward, terminated or truncated
    return total


if __name__ == "__main__":
    print(json.dumps({"throughput": throughput, "returns": returns}[sys.argv[1]](*sys.argv[2:])))
