"""Going on from an offline policy does not wreck it."""

import gymnasium
import numpy as np

import polyak

ENV = "Pendulum-v1"


def logged(policy, episodes):
    env, rows = gymnasium.make(ENV), []
    for episode in range(episodes):
        (obs, _), ended = env.reset(seed=episode), False
        while not ended:
            action = policy.sample(obs, seed=len(rows))
            next_obs, reward, _, ended, _ = env.step(action)
            rows.append((obs, action, reward, next_obs, ended))
            obs = next_obs
    names = ("obs", "action", "reward", "next_obs", "truncated")
    arrays = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    return polyak.Dataset.from_arrays(**arrays, **spaces)


def test_fine_tuning_keeps_the_offline_policys_skill():
    data = logged(polyak.train("auto", ENV, steps=24_000).policy, episodes=50)
    offline = polyak.train("td3-bc", data, steps=10_000, hidden=(64, 64), eval_env=ENV)
    first = offline.metrics[-1]["eval/return"]
    assert first > -300
    for name, steps in (("sac", 8_000), ("auto", 32_000)):
        run = polyak.train(name, ENV, steps=steps, init_from=offline, eval_every=steps // 16)
        returns = [round(line["eval/return"]) for line in run.metrics if "eval/return" in line]
        print(f"td3-bc {first:.0f}, then {name}: {returns}")
        assert min(returns) > first - 150
