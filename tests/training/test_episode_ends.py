"""Learnt values show that time limits, terminations and resets are told apart."""

import contextlib
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import polyak
from tests.envs.scripted import Scripted
from tests.support.envs import Count, Latch
from tests.support.jax_envs import JaxLatch
from tests.support.runs import tiny
from tests.training.watching import Batches, long_unless

STEPS = 1500
QUICK = {"hidden": (16,), "batch_size": 16, "learning_rate": 0.01, "decay_steps": STEPS}
LEARNERS = {
    "dqn": partial(tiny, "dqn", target_period=10, epsilon_end=1.0, **QUICK),
    "sac": partial(tiny, "sac", alpha=0, tau=0.1, **QUICK),
}
VECTORS = {"sync": SyncVectorEnv, "async": partial(AsyncVectorEnv, context="spawn")}


def value_of_b(name, env):
    policy = polyak.train(LEARNERS[name](num_envs=2), env, steps=STEPS).policy
    return policy.value(Latch.B, policy.act(Latch.B))


@pytest.mark.parametrize("env", [Latch, JaxLatch], ids=["host", "compiled"])
@pytest.mark.parametrize("name", LEARNERS)
def test_a_time_limit_bootstraps_from_the_true_successor(name, env):
    assert value_of_b(name, partial(env, continuous=name == "sac")) == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        long_unless(
            name == "dqn" and (kind == "async") == (mode == AutoresetMode.SAME_STEP),
            *(name, kind, mode),
            id=f"{name}-{kind}-{mode.name}",
        )
        for name in LEARNERS
        for kind in VECTORS
        for mode in AutoresetMode
    ],
)
def test_a_vector_environment_bootstraps_in_every_autoreset_mode(name, kind, mode):
    makers = [partial(Latch, continuous=name == "sac")] * 2
    with contextlib.closing(VECTORS[kind](makers, autoreset_mode=mode)) as env:
        assert value_of_b(name, env) == pytest.approx(10, abs=0.3)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Count with n = 3, stopped after two steps and resumed from a reset."""
    out, seen = tmp_path_factory.mktemp("count"), Batches()
    polyak.train(LEARNERS["dqn"](n_step=3, learning_starts=1), Count(), steps=2, out=out)
    with pytest.warns(polyak.PolyakWarning, match="end as if truncated"):
        run = polyak.resume(out, env=Count(), steps=600, callbacks=[seen])
    return run.policy, seen.batches


def test_termination_wins_when_both_flags_are_set(counted):
    policy, _ = counted
    values = [policy.value([count], 0) for count in range(3)]
    assert values == pytest.approx([2.71, 1.9, 1], abs=0.03)


def test_an_episode_that_a_resume_cuts_short_is_truncated(counted):
    _, batches = counted
    names = ("obs", "reward", "discount", "next_obs")
    rows = np.concatenate([np.column_stack([getattr(b, n) for n in names]) for b in batches[3:]])
    from_start = np.unique(rows[(rows[:, 0] == 0) & (rows[:, 3] > 1)], axis=0)
    np.testing.assert_allclose(from_start[:, 1:], [[1.9, 0.81, 2], [2.71, 0, 3]], rtol=1e-6)


@pytest.mark.parametrize("name", ["dqn", pytest.param("sac", marks=pytest.mark.long)])
def test_the_target_of_a_terminal_step_is_its_reward_whatever_is_observed(name):
    spaces = {"actions": Box(-1, 1, (2,))} if name == "sac" else {}
    env = Scripted({"obs": [np.nan, np.inf], "reward": 2.0, "terminated": True}, **spaces)
    run = polyak.train(tiny(name, normalize_observations=True), env, steps=20)
    assert run.metrics[-1]["train/target"] == 2
    assert all(np.isfinite(tensor).all() for tensor in run.policy.tensors().values())
