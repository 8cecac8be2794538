"""Running statistics of the observations."""

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TransformObservation
from hypothesis import given
from hypothesis import strategies as st

import polyak
from polyak.policy import preprocessing
from polyak.policy.reward_scaling import RewardScale
from polyak.policy.statistics import Statistics
from tests.envs.scripted import PLANE, interface
from tests.support.envs import Drift
from tests.support.runs import tiny

observe = jax.jit(Statistics.after)


@given(valid=st.lists(st.tuples(*[st.booleans()] * 3), min_size=1, max_size=20).filter(np.any))
def test_statistics_are_those_of_the_valid_rows_even_near_1000(valid):
    valid = np.array(valid)
    obs = np.random.default_rng(0).normal([1000, 0], [1, 30], (len(valid), 3, 2)).astype("f4")
    statistics = Statistics.initial(2)
    for rows, which in zip(obs, valid, strict=True):
        statistics = observe(statistics, rows, which)
    assert statistics.count == valid.sum()
    np.testing.assert_allclose(statistics.mean, obs[valid].mean(0, float), atol=1e-3)
    np.testing.assert_allclose(statistics.variance, obs[valid].var(0, float), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_damping_shows_a_spike_as_two_and_a_half_and_leaves_other_numbers_alone(unit):
    random = np.random.default_rng(0)
    columns = [random.normal(5, 2, 16_000), np.arange(16_000) % 100 == 0, np.full(16_000, 3)]
    obs = (unit * np.transpose(columns)).astype("f4")
    plain, damped = Statistics.initial(3), Statistics.initial(3, damp_sparse=True)
    for rows in obs.reshape(-1, 100, 3):
        with_junk, valid = np.vstack([rows, np.full((1, 3), 9e9, "f4")]), np.arange(101) < 100
        plain, damped = (observe(x, with_junk, valid) for x in (plain, damped))
    shown = jax.jit(Statistics.standardised)
    probe = np.float32(unit) * np.float32([9, 1, 3])
    np.testing.assert_allclose(shown(plain, probe), [2, 9.95, 0], atol=0.05)
    np.testing.assert_allclose(shown(damped, probe), [2, 2.5, 0], atol=0.05)


def test_only_plain_numbers_are_standardised_and_outliers_are_clipped():
    space = Dict(at=PLANE, door=Discrete(2), view=Box(0, 255, (5, 5), np.uint8))
    observations = interface(space).observations
    statistics = Statistics.initial(2).replace(
        mean=np.float32([1000, 0]), variance=np.float32([4, 1e-4])
    )
    obs = observations.encode({"at": [1003, 1], "door": 1, "view": np.full((5, 5), 51)}, ())
    vector, image = jax.jit(lambda x: preprocessing.as_inputs(observations, statistics, x))(obs)
    np.testing.assert_allclose(vector, [[1.5, 10, 0, 1]], rtol=1e-6)
    np.testing.assert_allclose(image, 0.2)


def test_every_checkpoint_carries_the_statistics_of_its_training_steps(tmp_path):
    def far_away():
        return TransformObservation(Drift(), lambda obs: obs + 1000, None)

    algorithm = tiny("dqn", num_envs=3, normalize_observations=True)
    run = polyak.train(algorithm, far_away, steps=120, out=tmp_path, eval_every=30)
    for checkpoint in ("latest", "best"):
        policy = polyak.load(tmp_path, checkpoint)
        assert policy.tensors()["observations/count"] == policy.steps
        np.testing.assert_allclose(policy.tensors()["observations/mean"], 1000, atol=2)
    assert abs(run.policy.value(np.full(4, 1000), 0)) < 3


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [(2, 0, 2), (-2, 14, 2), (10, 70 * 8, 49.505), (0, 0, 1), (0, 2**0.5, 1), (0, 8**0.5, 2)],
)
def test_the_unit_of_rewards_is_that_of_the_first_unless_later_ones_dwarf_them(
    first, later, expected
):
    unit = RewardScale.initial()
    for reward in (first, later):
        unit = unit.after(np.full(5_000, reward, np.float32), np.ones(5_000, bool))
    assert unit.value == pytest.approx(expected, rel=1e-4)
