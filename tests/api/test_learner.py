"""The learner that stands alone."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import polyak
from polyak.algorithms import REGISTRY
from tests.fixtures.shared import contents, small_dqn
from tests.support.envs import Drift, action_space
from tests.support.runs import assert_same_weights, for_learner, is_continuous, tiny

ROWS, SPACE = 5, Box(-np.inf, np.inf, (4,))
TERMINATED = np.array([True, False, False, True, False])
NAMES = [
    pytest.param(name, marks=() if name in ("sac", "dqn") else pytest.mark.long)
    for name in REGISTRY
]
PLAIN_ERRORS = {
    "bootstrapped-dqn": {"keep_probability": 1},  # a head that skips a row reports no error
    "munchausen-dqn": {"munchausen_factor": 0},  # its bonus is added to the reward
    # An update first moves the statistics.
    **{name: {"normalize_observations": False} for name in ("td3-bc", "bc", "iql", "cql")},
}
# The first two report a divergence between distributions. In the others, Q in an update depends on
# the whole batch. tests/agents has their formulas.
OTHER_ERRORS = ("c51", "rainbow", "crossq", "xqc")


def new_learner(name, **settings):
    return polyak.Learner(
        for_learner(tiny(name)), SPACE, action_space(is_continuous(name)), **settings
    )


def arrays(learner, **changes):
    random, space = np.random.default_rng(0), learner.policy.action_space
    space.seed(0)
    return {
        "obs": random.normal(size=(ROWS, 4)),
        "action": np.array([space.sample() for _ in range(ROWS)]),
        "reward": random.normal(size=ROWS),
        "next_obs": random.normal(size=(ROWS, 4)),
        "terminated": TERMINATED,
    } | changes


@pytest.fixture(scope="module", params=NAMES)
def learner(request):
    """Its errors are in the units of the rewards."""
    return new_learner(
        request.param, normalize_rewards=False, **PLAIN_ERRORS.get(request.param, {})
    )


@pytest.fixture(scope="module")
def dqn():
    return new_learner("dqn", tau=1, target_period=1)


def test_it_acts_in_the_space_for_one_observation_or_many(learner):
    space, obs, before = learner.policy.action_space, arrays(learner)["obs"], learner.steps
    assert space.contains(learner.act(obs[0]))
    assert [space.contains(action) for action in learner.act(obs)] == [True] * ROWS
    np.testing.assert_equal(learner.act(obs, explore=False), learner.policy.act(obs))
    assert learner.steps == before + 1 + ROWS


@pytest.mark.long
@pytest.mark.parametrize("name", OTHER_ERRORS)
def test_nan_after_a_terminal_row_changes_nothing(name):
    def errors(last):
        learner = new_learner(name)
        batch = arrays(learner)
        batch["next_obs"][TERMINATED] = last
        return learner.update(**batch).td_errors

    assert errors(np.nan).tolist() == errors(0).tolist()


def test_the_td_error_of_a_terminal_row_is_the_reward_less_the_value(learner):
    batch = arrays(learner)
    batch["next_obs"][TERMINATED] = np.nan
    before, updates = learner.policy.value(batch["obs"], batch["action"]), learner.updates
    result = learner.update(**batch)
    errors = result.td_errors.mean(-1)
    if learner.policy.algorithm.name not in OTHER_ERRORS:
        np.testing.assert_allclose(
            errors[TERMINATED], (batch["reward"] - before)[TERMINATED], atol=1e-5
        )
    assert np.isfinite(list(result.metrics.values())).all()
    assert {"critic_loss", "critic_grad_norm", "target"} <= set(result.metrics)
    assert learner.updates == updates + 1
    assert (learner.policy.value(batch["obs"], batch["action"]) != before).all()


def test_a_loaded_learner_goes_on_exactly_and_a_discount_equals_its_flags(learner, tmp_path):
    batch = arrays(learner)
    learner.update(**batch)
    learner.save(tmp_path)
    loaded = polyak.Learner.load(tmp_path)
    assert_same_weights(polyak.load(tmp_path), learner.policy)
    one = learner.update(**batch)
    other = loaded.update(**batch | {"terminated": None, "discount": 0.9 * ~TERMINATED})
    np.testing.assert_equal(vars(one), vars(other))
    assert_same_weights(loaded.policy, learner.policy)
    assert (loaded.steps, loaded.updates) == (learner.steps, learner.updates)


def test_each_row_bootstraps_by_its_own_discount_from_its_legal_actions():
    dqn = new_learner("dqn", tau=1, target_period=1)  # its own, since it will always need masks
    discount, legal = np.array([1, 0.5, 0.25, 0, 0.9]), np.array([0, 1, 2, 0, 1])
    batch = arrays(dqn, terminated=None, discount=discount, next_mask=np.eye(3)[legal])
    target = batch["reward"] + discount * dqn.policy.value(batch["next_obs"], legal)
    expected = target - dqn.policy.value(batch["obs"], batch["action"])
    result = dqn.update(**batch, weight=np.arange(ROWS))
    np.testing.assert_allclose(result.td_errors[:, 0], expected, atol=1e-5)
    loss = np.mean(np.arange(ROWS) * expected**2 / 2)
    assert result.metrics["critic_loss"] == pytest.approx(loss, rel=1e-4)


def test_exploration_keeps_to_the_mask():
    actions = new_learner("dqn").act(np.zeros((60, 4)), mask=np.tile([1, 0, 1], (60, 1)))
    assert set(actions) == {0, 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminated": None}, "either terminated or discount"),
        ({"discount": np.ones(ROWS)}, "either terminated or discount"),
        ({"terminated": None, "discount": np.full(ROWS, 1.1)}, "between 0 and 1"),
        ({"obs": np.zeros(4)}, "obs must be a batch"),
        ({"obs": np.zeros((ROWS, 3))}, r"observation has shape \(5, 3\)"),
        ({"obs": np.full((ROWS, 4), np.nan)}, "NaN or infinite"),
        ({"next_obs": np.full((ROWS, 4), np.inf)}, "next_obs is NaN or infinite"),
        ({"reward": np.zeros(ROWS + 1)}, r"reward must have shape \(5,\)"),
        ({"reward": np.full(ROWS, np.nan)}, "reward must be finite"),
        ({"action": np.full(ROWS, 3)}, r"outside Discrete\(3\)"),
        ({"action": None}, "action must be made of numbers"),
        ({"weight": -np.ones(ROWS)}, "weight must not be negative"),
        ({"next_mask": np.zeros((ROWS, 3))}, "next_mask allows no action"),
        ({"reward": np.full(ROWS, 3e38), "weight": np.full(ROWS, 1e9)}, "Learning diverged"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(dqn, changes, message):
    before = dqn.policy
    with pytest.raises(polyak.PolyakError, match=message):
        dqn.update(**arrays(dqn, **changes))
    assert_same_weights(dqn.policy, before)
    assert dqn.updates == before.updates


def test_a_head_is_held_until_its_own_episode_ends():
    ensemble = new_learner("bootstrapped-dqn")
    obs = np.random.default_rng(0).normal(0, 3, (40, 4))  # at any one, the heads might all agree
    first = ensemble.act(obs)
    np.testing.assert_equal(ensemble.act(obs), first)
    ended = np.arange(40) < 20
    ensemble.end_episode(ended)
    changed = ensemble.act(obs) != first
    assert changed[ended].any()
    assert not changed[~ended].any()
    with pytest.raises(polyak.EnvError, match="a flag for each of the last 40"):
        ensemble.end_episode([True, False])


def test_sequences_follow_their_trace_up_to_a_time_limit():
    learner = new_learner("q-lambda", trace_decay=1)
    obs, action = np.zeros((1, 3, 4)), np.zeros((1, 3), int)
    batch = {"obs": obs, "action": action, "reward": [[1, 2, 4]], "next_obs": obs}
    with pytest.raises(polyak.SettingsError, match="Sequences need truncated"):
        learner.update(**batch, terminated=[[0, 0, 1]])
    q = learner.policy.value(np.zeros((3, 4)), np.arange(3))
    result = learner.update(**batch, terminated=[[0, 0, 1]], truncated=[[1, 0, 0]])
    returns = np.array([1 + 0.9 * q.max(), 2 + 0.9 * 4, 4])
    np.testing.assert_allclose(result.td_errors.ravel(), returns - q[0], atol=1e-5)


def test_it_takes_nested_observations_and_cuts_a_box_into_levels():
    space = Dict(position=Box(-1, 1, (2,)), room=Discrete(3))
    learner = polyak.Learner(
        for_learner(tiny("branching-dqn")), space, action_space(True), action_levels=3
    )
    obs = {"room": np.arange(ROWS) % 3, "position": np.zeros((ROWS, 2))}
    action = learner.act(obs)
    assert set(action[:, 0]) <= {-4, 0, 4}
    result = learner.update(**arrays(learner, obs=obs, next_obs=obs, action=action))
    assert result.td_errors.shape == (ROWS, 2)


def test_it_saves_again_to_its_own_folder_and_over_nobody_else(tmp_path):
    first = new_learner("dqn")
    first.save(tmp_path)
    second = polyak.Learner.load(tmp_path)
    second.steps += 10
    second.save(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(polyak.RunFolderError, match="never overwritten"):
        first.save(tmp_path)
    assert contents(tmp_path) == before
    assert polyak.load(tmp_path).steps == 10
    with pytest.raises(polyak.RunFolderError, match="saved by a Learner"):
        polyak.resume(tmp_path, steps=100)


def test_it_loads_a_training_run_but_does_not_write_into_it(reference, finished):
    learner = polyak.Learner.load(finished)
    assert_same_weights(learner.policy, reference.policy)
    assert (learner.steps, learner.policy.algorithm) == (reference.steps, small_dqn())
    with pytest.raises(polyak.RunFolderError, match="never overwritten"):
        learner.save(finished)


def test_an_unfit_algorithm_or_setting_is_refused():
    with pytest.raises(polyak.EnvError, match="sac cannot act in Discrete"):
        polyak.Learner("sac", SPACE, Discrete(3))
    with pytest.raises(polyak.SettingsError, match="no setting 'steps'"):
        polyak.Learner("dqn", SPACE, Discrete(3), steps=5)


def test_a_learner_from_a_run_scales_rewards_as_the_run_did(tmp_path):
    polyak.train(small_dqn(), Drift, steps=13, reward_scale=10, out=tmp_path, eval_every=0)
    learner = polyak.Learner.load(tmp_path)
    batch = arrays(learner, terminated=np.ones(ROWS, bool))
    q = learner.policy.value(batch["obs"], batch["action"])
    errors = learner.update(**batch).td_errors.ravel()
    np.testing.assert_allclose(errors, 10 * batch["reward"] - q, atol=1e-4)


@pytest.mark.parametrize("given", [{"n_step": 3}, {"prioritized": True}, {"buffer_size": 99}])
def test_a_setting_of_replay_is_refused_however_it_is_given(given):
    forms = [("dqn", given), ("auto", given), (polyak.DQN(**given), {}), (polyak.Auto(**given), {})]
    for algorithm, settings in forms:
        with pytest.raises(polyak.SettingsError, match=f"cannot apply {next(iter(given))}"):
            polyak.Learner(algorithm, SPACE, Discrete(3), **settings)


def test_a_learner_that_has_had_a_mask_always_needs_one(tmp_path):
    learner, obs = new_learner("dqn"), np.zeros(SPACE.shape)
    assert learner.act(obs, mask=[0, 0, 1]) == 2
    learner.save(tmp_path)
    for act in (learner.act, learner.policy.act, polyak.load(tmp_path).act):
        with pytest.raises(polyak.EnvError, match="learnt with action masks"):
            act(obs)
    with pytest.raises(polyak.EnvError, match="needs next_mask"):
        learner.update(obs=[obs], action=[2], reward=[0], next_obs=[obs], terminated=[False])
