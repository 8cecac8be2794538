"""`polyak import-sb3`, against the networks worked out in NumPy."""

import os
import re

import gymnasium
import numpy as np
import pytest

import polyak
from polyak.session.config import read_config
from tests.fixtures.shared import command
from tests.sb3.files import mlp, serialized, write_model, write_statistics

PENDULUM, CARTPOLE = gymnasium.make("Pendulum-v1"), gymnasium.make("CartPole-v1")
CRITICS = mlp("critic.qf0", 4, 6, 1) | mlp("critic.qf1", 4, 6, 1)
SAC = mlp("actor.latent_pi", 3, 5) | mlp("actor.mu", 5, 1) | mlp("actor.log_std", 5, 1) | CRITICS
DQN = mlp("q_net.q_net", 4, 5, 2)
OBS = np.random.default_rng(0).normal(size=(20, 4)) * 4


def layer(tensors, name, x):
    return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]


def imported(tmp_path, env, model, *more):
    return command("import-sb3", model, "--env", env.spec.id, "--out", tmp_path / "out", *more)


@pytest.mark.parametrize("clip", [10.0, 2.0])
def test_sac_acts_and_values_as_it_did_under_vec_normalize(tmp_path, clip):
    model = write_model(tmp_path / "model.zip", "sac", PENDULUM, SAC)
    statistics = write_statistics(tmp_path / "stats.pkl", [1, 2, 3], [4, 1, 0.01], clip)
    result = imported(tmp_path, PENDULUM, model, "--vec-normalize", statistics)
    assert result.status == 0, result.err
    policy, obs = polyak.load(tmp_path / "out"), OBS[:, :3]
    x = np.clip((obs - [1, 2, 3]) / [2, 1, 0.1], -clip, clip)
    unit = np.tanh(layer(SAC, "actor.mu", layer(SAC, "actor.latent_pi.0", x).clip(0)))
    np.testing.assert_allclose(policy.act(obs), 2 * unit, atol=1e-5)
    hidden = layer(SAC, "critic.qf0.0", np.hstack([x, unit])).clip(0)
    expected = 3 * layer(SAC, "critic.qf0.2", hidden)[:, 0]  # both critics are alike
    np.testing.assert_allclose(policy.value(obs, 2 * unit), expected, atol=1e-4)
    assert (policy.steps, policy.algorithm.gamma) == (700, 0.98)
    assert command("eval", tmp_path / "out", "--episodes", 1).status == 0


def test_dqn_keeps_its_activation_and_can_be_fine_tuned(tmp_path):
    kwargs = {"policy_kwargs": {"activation_fn": "<class 'torch.nn.modules.activation.Tanh'>"}}
    imported(tmp_path, CARTPOLE, write_model(tmp_path / "model.zip", "dqn", CARTPOLE, DQN, kwargs))
    expected = layer(DQN, "q_net.q_net.2", np.tanh(layer(DQN, "q_net.q_net.0", OBS)))
    start = {"init_from": tmp_path / "out", "learning_starts": 2, "learning_rate": 0}
    policy = polyak.train("dqn", "CartPole-v1", steps=3, **start).policy
    np.testing.assert_allclose(policy.values(OBS), expected, atol=1e-5)


class Hostile:
    def __init__(self, mark):
        self.mark = str(mark)

    def __reduce__(self):
        return os.mkdir, (self.mark,)


def test_a_hostile_pickle_runs_nothing_wherever_it_is(tmp_path):
    hostile = Hostile(tmp_path / "mark")
    cases = [
        ({"lr_schedule": serialized(hostile), "policy_kwargs": serialized(hostile)}, {}, 0),
        ({"action_space": serialized(hostile)}, {}, 2),
        ({}, {"extra": hostile}, 2),
    ]
    statistics = write_statistics(tmp_path / "stats.pkl", [0] * 4, [1] * 4, 10.0, venv=hostile)
    for index, (data, tensors, status) in enumerate(cases):
        model = write_model(tmp_path / "model.zip", "dqn", CARTPOLE, DQN, data, **tensors)
        result = imported(tmp_path / str(index), CARTPOLE, model, "--vec-normalize", statistics)
        assert result.status == status, result.err
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("kind", "tensors", "env", "message"),
    [
        ("common", DQN, CARTPOLE, "Polyak imports SAC, TD3, DDPG, TQC and DQN"),
        ("dqn", DQN | mlp("q_net.features_extractor.cnn", 2, 2), CARTPOLE, "has a CNN"),
        (
            "dqn",
            mlp("q_net.q_net", 4, 5, 3),
            gymnasium.make("Acrobot-v1"),
            "takes 4 numbers.* has 6",
        ),
        ("dqn", mlp("q_net.q_net", 4, 5, 3), CARTPOLE, "3 discrete actions.* has 2"),
        ("sac", SAC, gymnasium.make("MountainCarContinuous-v0"), r"actions go from \[-2.\]"),
    ],
)
def test_what_does_not_fit_is_named_and_nothing_is_written(tmp_path, kind, tensors, env, message):
    model = write_model(
        tmp_path / "model.zip", kind, PENDULUM if kind == "sac" else CARTPOLE, tensors
    )
    assert re.search(message, imported(tmp_path, env, model).err)
    assert not (tmp_path / "out").exists()


ZOO = """
Other-v0: &usual
  n_timesteps: !!float 5e4
  policy: 'MlpPolicy'
  learning_rate: lin_7.3e-4
  train_freq: 64
  gradient_steps: 32
Pendulum-v1:
  <<: *usual
  ent_coef: 'auto_0.1'
  use_sde: True
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(log_std_init=__import__('os').abort(), net_arch=dict(pi=[8], qf=[9, 9]),
    activation_fn=nn.ELU)"
  env_wrapper:
    - gymnasium.wrappers.TimeLimit:
        max_episode_steps: 5
"""


def test_a_zoo_file_becomes_a_config_with_a_list_of_what_has_no_counterpart(tmp_path):
    (tmp_path / "sac.yml").write_text(ZOO)
    out = tmp_path / "config.yaml"
    result = command("import-sb3", tmp_path / "sac.yml", "--env", "Pendulum-v1", "--out", out)
    assert [line.split(":")[0] for line in result.out.splitlines()[2:]] == [
        "  use_sde",
        "  log_std_init",
    ]
    config = read_config(out)
    assert config.pop("wrapper") == [{"gymnasium.wrappers:TimeLimit": {"max_episode_steps": 5}}]
    assert config.pop("steps") == "50000"
    assert polyak.SAC(**config) == polyak.SAC(
        hidden=(9, 9),
        actor_hidden=(8,),
        activation="elu",
        learning_rate=7.3e-4,
        decay_steps=50_000,
        final_rate_fraction=0,
        updates_per_step=0.5,
        initial_alpha=0.1,
        learning_starts=100,
        normalize_observations=True,
    )
