"""Actions and their noise are in the environment's units, and carries last for one episode."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polyak
from polyak.core import keys
from polyak.envs.interface import Interface, blank_step
from polyak.envs.options import EnvOptions
from polyak.loops.engine import Engine
from polyak.policy.pipeline import Pipeline
from polyak.runs.folder import RunFolder
from tests.envs.scripted import PLANE, interface
from tests.inputs.matrix import eager, every_algorithm
from tests.support.envs import action_space
from tests.support.jax_envs import JaxLatch
from tests.support.runs import imitates, is_continuous, tiny

BEST, CENTRE, RADIUS = np.float32([2, 50]), np.float32([0, 37.5]), np.float32([4, 22.5])
START = np.float32([1, 0])


def payment(action):
    return -(((action - BEST) / RADIUS) ** 2).sum()


class Bandit(gymnasium.Env):
    """One step, which ends by showing the action that it got."""

    observation_space, action_space = PLANE, action_space(continuous=True)

    def reset(self, *, seed=None, options=None):
        return START, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, payment(action), True, False, {}


class JaxBandit(JaxLatch):
    def __init__(self):
        super().__init__(continuous=True)

    def advance(self, key, obs, time, action):
        return action, payment(action), jnp.bool_(True), jnp.bool_(False)


@pytest.fixture(
    scope="module",
    params=[Bandit, pytest.param(JaxBandit, marks=pytest.mark.long)],
    ids=["host", "compiled"],
)
def run(request, tmp_path_factory):
    sizes = {"hidden": (32, 32), "batch_size": 32, "buffer_size": 2000, "learning_starts": 500}
    rates = {"learning_rate": 0.01, "actor_learning_rate": 0.001, "decay_steps": 2000}
    algorithm = tiny("ddpg", activation="silu", **sizes, **rates)
    out = tmp_path_factory.mktemp("bandit")
    return polyak.train(algorithm, request.param, steps=2000, out=out, eval_every=0)


def test_the_best_action_is_reached_in_a_box_with_unlike_bounds(run):
    np.testing.assert_allclose((run.policy.act(START) - BEST) / RADIUS, 0, atol=0.1)


@pytest.mark.parametrize(
    "name", every_algorithm(where=lambda name: is_continuous(name) and not imitates(name))
)
def test_every_continuous_algorithm_reaches_the_best_action(name):
    sizes = {"hidden": (32, 32), "batch_size": 32, "buffer_size": 3000, "learning_starts": 500}
    # td3-bc weighs Q by 1 / |Q|. With these rewards as they are, Q outweighs the stored actions.
    algorithm = eager(name, 3000, activation="silu", normalize_rewards=False, **sizes)
    policy = polyak.train(algorithm, Bandit, steps=3000).policy
    np.testing.assert_allclose((policy.act(START) - BEST) / RADIUS, 0, atol=0.1)


def test_warm_up_and_policy_rows_are_stored_in_one_unit(run):
    checkpoints = RunFolder(run.path).checkpoints
    files = [segment.file for segment in next(checkpoints.intact(whole=True)).segments]
    stored, received = (
        np.concatenate([checkpoints.read_tensors(file)[name] for file in files])
        for name in ("action", "next_obs")
    )
    assert len(stored) == 2000
    np.testing.assert_allclose(CENTRE[None] + RADIUS[None] * stored, received, atol=1e-5)
    assert (stored[:500].min(0) < -0.95).all() and (stored[:500].max(0) > 0.95).all()
    assert received[-300:].std(0) == pytest.approx(0.1 * RADIUS, rel=0.2)


def test_noise_is_scaled_to_the_action_range(run):
    draws = run.policy.sample(np.tile(START, (4000, 1)), seed=0)
    assert draws.std(0) == pytest.approx(0.1 * RADIUS, rel=0.05)


def carries(algorithm, ends):
    """Each round's carry once its step is stored, and again once an action is chosen."""
    spaces = interface(actions=action_space("continuous" in algorithm.action_kinds))
    engine = Engine(Pipeline(algorithm, spaces), warm_up=False)

    def one_round(state, ended):
        stored = engine.observe(state, blank_step(spaces, 3).replace(truncated=ended), 3)
        chosen = engine.select_action(stored)
        return chosen, (stored.acting.carry, chosen.acting.carry)

    play = jax.jit(lambda root: jax.lax.scan(one_round, engine.init(root), ends)[1])
    return jax.device_get(play(keys.root(0)))


ENDS = np.arange(600)[:, None] % np.array([[2, 3, 5]]) == 0


def warm_up_actions(actions, hold, masks=None):
    """Those of 3 environments in 20,000 rounds."""
    spaces = Interface(PLANE, actions, EnvOptions(), mask_in_info=masks is not None)
    name = "sac" if spaces.spec.action_kind == "continuous" else "dqn"
    algorithm = tiny(name, num_envs=3, warm_up_hold=hold, learning_starts=10**6)
    engine = Engine(Pipeline(algorithm, spaces))

    def one_round(state, mask):
        state = engine.select_action(
            engine.observe(state, blank_step(spaces, 3).replace(reset_mask=mask), 3)
        )
        return state, state.acting.action

    play = jax.jit(lambda root: jax.lax.scan(one_round, engine.init(root), masks, 20_000)[1])
    return np.asarray(play(keys.root(0)))


def test_held_warm_up_actions_are_uniform_and_change_at_rates_spread_on_a_log_scale():
    actions = warm_up_actions(action_space(True), hold=16)
    assert (actions.mean(), actions.var()) == pytest.approx((0, 1 / 3), abs=0.02)
    changed = (actions[1:] != actions[:-1]).all(-1)
    assert changed.mean() == pytest.approx((1 - 1 / 16) / np.log(16), abs=0.03)  # the mean of 16⁻ᵘ


def test_a_warm_up_action_is_not_held_once_it_is_illegal():
    masks = np.arange(3) != np.random.default_rng(0).integers(3, size=(20_000, 3, 1))
    actions = warm_up_actions(action_space(False), hold=16, masks=masks)
    assert np.take_along_axis(masks, actions[..., None], -1).all()


def test_correlated_noise_is_reset_only_where_an_episode_ends():
    stored, chosen = carries(tiny("ddpg", noise="ornstein-uhlenbeck", num_envs=3), ENDS)
    assert (chosen != 0).all()
    np.testing.assert_array_equal(stored[1:], np.where(ENDS[1:, :, None], 0, chosen[:-1]))


def test_a_head_is_drawn_for_each_episode_and_held():
    _, heads = carries(tiny("bootstrapped-dqn", num_envs=3), ENDS)
    changed = heads[1:] != heads[:-1]
    assert not changed[~ENDS[1:]].any()
    assert changed[ENDS[1:]].mean() == pytest.approx(3 / 4, abs=0.07)
    assert (heads[::30, 0] != heads[::30, 1]).any()
