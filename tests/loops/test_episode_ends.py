"""Learnt values show that time limits, terminations and resets are told apart."""

import contextlib
from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import polyak
from polyak.algorithms import REGISTRY
from tests.envs.scripted import Scripted
from tests.inputs.matrix import eager, every_algorithm
from tests.support.callbacks import Batches
from tests.support.envs import Count, Latch, action_space
from tests.support.jax_envs import JaxLatch
from tests.support.runs import has, is_continuous, tiny

STEPS = 1500
VECTORS = {"sync": SyncVectorEnv, "async": partial(AsyncVectorEnv, context="spawn")}


def value_of_b(name, env):
    policy = polyak.train(eager(name, STEPS, num_envs=2), env, steps=STEPS).policy
    return policy.value(Latch.B, policy.act(Latch.B))


@pytest.mark.parametrize("env", [Latch, JaxLatch], ids=["host", "compiled"])
@pytest.mark.parametrize("name", every_algorithm("dqn"))
def test_a_time_limit_bootstraps_from_the_true_successor(name, env):
    latch = partial(env, continuous=is_continuous(name))
    assert value_of_b(name, latch) == pytest.approx(10, abs=0.3)


@pytest.mark.quick("dqn-sync-NEXT_STEP", "dqn-sync-DISABLED", "dqn-sync-SAME_STEP")
@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        pytest.param(name, kind, mode, id=f"{name}-{kind}-{mode.name}")
        for name in REGISTRY
        for kind in VECTORS
        for mode in AutoresetMode
    ],
)
def test_a_vector_environment_bootstraps_in_every_autoreset_mode(name, kind, mode):
    makers = [partial(Latch, continuous=is_continuous(name))] * 2
    with contextlib.closing(VECTORS[kind](makers, autoreset_mode=mode)) as env:
        assert value_of_b(name, env) == pytest.approx(10, abs=0.3)


@pytest.fixture(scope="module", params=every_algorithm("dqn"))
def counted(request, tmp_path_factory):
    """Count with n = 3 where there is an n, stopped after two steps and resumed from a reset."""
    out, seen = tmp_path_factory.mktemp("count"), Batches()
    steps = 2 * STEPS if has(request.param, "prior_scale") else STEPS  # to unlearn the priors
    # The random steps stay in the buffer, so that a greedy learner has rows of every action.
    algorithm = eager(request.param, steps, n_step=3, buffer_size=STEPS, learning_starts=300)
    env = Count(is_continuous(request.param))
    with pytest.warns(polyak.PolyakWarning, match=f"steps=2 .*={algorithm.learning_starts}"):
        polyak.train(algorithm, env, steps=2, out=out, callbacks=[Batches()])
    with pytest.warns(polyak.PolyakWarning, match="end as if truncated"):
        run = polyak.resume(out, env=env, steps=steps, callbacks=[seen])
    return run.policy, seen.batches


def test_termination_wins_when_both_flags_are_set(counted):
    policy, _ = counted
    values = [policy.value([count], policy.act([count])) for count in range(3)]
    assert values == pytest.approx([2.71, 1.9, 1], abs=0.03)


def test_an_episode_that_a_resume_cuts_short_is_truncated(counted):
    policy, batches = counted
    needs = policy.algorithm.needs()
    if needs.batch_size is None:
        pytest.skip("an online learner never returns to a row")
    if needs.view == "sequences":
        lengths = np.concatenate([b.valid[b.obs[:, 0, 0] == 0].sum(1) for b in batches[3:]])
        assert {*lengths} - {1} == {2, 3}
        assert all((b.discount[b.valid & (b.next_obs[..., 0] < 3)] > 0).all() for b in batches)
        return
    names = ("obs", "reward", "discount", "next_obs")
    rows = np.concatenate([np.column_stack([getattr(b, n) for n in names]) for b in batches[3:]])
    from_start = np.unique(rows[(rows[:, 0] == 0) & (rows[:, 3] > 1)], axis=0)
    np.testing.assert_allclose(from_start[:, 1:], [[1.9, 0.81, 2], [2.71, 0, 3]], rtol=1e-6)


@pytest.mark.parametrize("name", every_algorithm("dqn"))
def test_the_target_of_a_terminal_step_is_its_reward_whatever_is_observed(name):
    last = {"obs": [np.nan, np.inf], "reward": 2.0, "terminated": True}
    env = Scripted(last, actions=action_space(is_continuous(name)))
    # These change the reward.
    plain = {"scale_by_return": False, "normalize_rewards": False, "munchausen_factor": 0}
    plain |= {"critic_atoms": 11} if name == "xqc" else {}  # so that 2 is exactly an atom
    plain = {setting: value for setting, value in plain.items() if has(name, setting)}
    run = polyak.train(tiny(name, normalize_observations=True, **plain), env, steps=20)
    assert run.metrics[-1]["train/target"] == 2
    assert all(np.isfinite(tensor).all() for tensor in run.policy.tensors().values())
