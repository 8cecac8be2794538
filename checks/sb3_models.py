"""Trains small models with the real Stable-Baselines3, and saves each with its predictions.

It runs in the peers' environment, which has no Polyak: `python sb3_models.py FOLDER`.
"""

import pickle
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def keyed():
    """Pendulum with a Dict observation, whose keys are not in the order that Polyak uses."""
    env = gym.make("Pendulum-v1")
    parts = [
        ("z", spaces.Box(-8, 8, (1,))),
        ("side", spaces.Discrete(2)),
        ("a", spaces.Box(-1, 1, (2,))),
    ]

    def split(obs):
        return {"z": obs[2:], "side": int(obs[1] > 0), "a": obs[:2]}

    return gym.wrappers.TransformObservation(env, split, spaces.Dict(parts))


CASES = {
    "sac": ("SAC", "Pendulum-v1", {}),
    "sac-normalised": ("SAC", "Hopper-v5", {"normalize": {}}),
    "sac-sde": ("SAC", "Pendulum-v1", {"use_sde": True, "learning_rate": 0.02}),
    "sac-dict": ("SAC", "keyed", {"normalize": {"norm_obs_keys": ["z", "a"]}}),
    "td3": ("TD3", "Hopper-v5", {"normalize": {"clip_obs": 1.5, "norm_reward": False}}),
    "ddpg": ("DDPG", "Pendulum-v1", {"activation": "Tanh", "frame_stack": 3}),
    "tqc": ("TQC", "Hopper-v5", {"activation": "SiLU"}),
    "dqn": ("DQN", "CartPole-v1", {"normalize": {}, "activation": "ELU"}),
    "dqn-discrete": ("DQN", "FrozenLake-v1", {}),
}


def save(folder, algorithm, env_id, settings):
    import sb3_contrib
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common import vec_env

    env = vec_env.DummyVecEnv([keyed if env_id == "keyed" else lambda: gym.make(env_id)])
    if depth := settings.pop("frame_stack", None):
        env = vec_env.VecFrameStack(env, depth)
    if (normalize := settings.pop("normalize", None)) is not None:
        env = vec_env.VecNormalize(env, **normalize)
    if activation := settings.pop("activation", None):
        settings["policy_kwargs"] = {
            "activation_fn": getattr(torch.nn, activation),
            "net_arch": [48, 32],
        }
    kind = getattr(sb3, algorithm, None) or getattr(sb3_contrib, algorithm)
    policy = "MultiInputPolicy" if env_id == "keyed" else "MlpPolicy"
    model = kind(policy, env, batch_size=16, buffer_size=999, seed=0, **settings).learn(200)
    model.save(folder / "model")
    if normalize is not None:
        env.save(folder / "statistics.pkl")
        env.training = False
    obs, steps = env.reset(), []
    for _ in range(100):
        action = model.predict(obs, deterministic=True)[0]
        steps.append((obs if normalize is None else env.get_original_obs(), action))
        obs = env.step(np.array([env.action_space.sample()]))[0]
    (folder / "predictions.pkl").write_bytes(pickle.dumps(steps))


if __name__ == "__main__":
    for name, case in CASES.items():
        Path(sys.argv[1], name).mkdir()
        save(Path(sys.argv[1], name), *case)
