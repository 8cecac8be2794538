"""Unusual spaces and other packages' environments, from training to a loaded policy."""

import copy

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import polyak
from tests.support.jax_envs import JaxDrift
from tests.support.runs import tiny

EVERYTHING = Dict(
    camera=Box(0, 255, (3, 8, 6), np.uint8),
    arm=Dict(angle=Box(-1, 1, (), np.float64), holding=Box(0, 1, (2,), bool)),
    cards=Tuple([Discrete(4, start=2), MultiDiscrete([2, 3])]),
    grid=MultiBinary((2, 3)),
    stock=Box(0, 9, (2,), np.int64),
)


class Noise(gymnasium.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = copy.deepcopy(observations), actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), 1, False, False, {}


@pytest.mark.parametrize(
    ("name", "observations", "actions"),
    [
        ("branching-dqn", EVERYTHING, MultiDiscrete([2, 4, 3], start=[5, -2, 0])),
        pytest.param("sac", EVERYTHING, Box(-0.1, 0.1, (2, 3), np.float64), marks=pytest.mark.long),
        pytest.param("td3", EVERYTHING["camera"], Box(0, 1, ()), marks=pytest.mark.long),
        pytest.param("mpo", EVERYTHING, Box(0, 1, (2,)), marks=pytest.mark.long),
        pytest.param("q-lambda", EVERYTHING, Discrete(3, start=-1), marks=pytest.mark.long),
        pytest.param("bootstrapped-dqn", EVERYTHING["camera"], Discrete(2), marks=pytest.mark.long),
        pytest.param("branching-dqn", Discrete(5), MultiBinary(3), marks=pytest.mark.long),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_unusual_spaces_train_load_and_act(name, observations, actions, tmp_path):
    env = Noise(observations, actions)
    run = polyak.train(tiny(name, normalize_observations=True), env, steps=40, out=tmp_path)
    policy, (obs, _) = polyak.load(tmp_path), env.reset(seed=0)
    assert run.updates == 28
    assert actions.contains(policy.act(obs)) and actions.contains(policy.sample(obs, seed=0))
    assert np.isfinite(policy.value(obs, policy.act(obs)))


def test_a_gymnax_environment_trains_with_its_own_parameters():
    pytest.importorskip("gymnax")
    run = polyak.train(
        tiny("dqn", num_envs=2),
        "gymnax:CartPole-v1",
        env_kwargs={"max_steps_in_episode": 4},
        steps=80,
        eval_every=80,
    )
    line = run.metrics[-1]
    assert (line["episodes"], line["return"], line["eval/return"]) == (20, 4, 4)
    assert min(polyak.evaluate(run.policy, "CartPole-v1", episodes=2).returns) > 4


def test_a_nan_in_the_compiled_loop_names_the_environment_the_step_and_the_field():
    class Spoilt(JaxDrift):
        def advance(self, key, obs, time, action):
            return obs, jnp.where(time == 6, jnp.nan, 0), jnp.bool_(False), jnp.bool_(False)

    with pytest.raises(polyak.EnvError, match=r"Spoilt .*after step 5: reward is NaN"):
        polyak.train(tiny("dqn"), Spoilt, steps=40)
