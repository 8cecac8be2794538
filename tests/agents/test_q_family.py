"""The one-step targets of the Q-learning family, and the losses on their errors."""

import numpy as np
import pytest

from tests.agents import reference
from tests.agents.harness import ACTIONS, RATE, ROWS, Learner, assert_all_close, assert_near
from tests.agents.reference import at, best, q_loss, q_target, q_values

EPSILON = {"epsilon_start": 0.9, "epsilon_end": 0.1, "epsilon_steps": 100}


def assert_learns_towards(step, y):
    step.assert_descends("q", q_loss(step.batch, y), "critic")
    q = q_values(step.old("q/online"), step.batch.obs)
    taken = at(q, step.batch.action)
    assert_near(step.errors, (y - taken)[..., None])
    step.assert_reports(q=taken.mean(), policy_q=q.max(-1).mean(), target=y.mean())


@pytest.mark.parametrize("dueling", [False, True])
@pytest.mark.parametrize(
    ("name", "selector", "evaluator"),
    [
        ("q-learning", "online", "online"),
        ("dqn", "target", "target"),
        ("double-dqn", "online", "target"),
    ],
)
def test_one_network_selects_and_one_evaluates(name, selector, evaluator, dueling):
    step = Learner(name, dueling=dueling).update()
    assert ("q/online/value/weight" in step.before) == dueling
    y = q_target(step.batch, step.old(f"q/{selector}"), step.old(f"q/{evaluator}"))
    assert_learns_towards(step, y)


@pytest.mark.parametrize(("name", "settings"), [("q-learning", {}), ("q-lambda", {"online": True})])
def test_online_learners_have_no_replay_and_no_target_network(name, settings):
    learner = Learner(name, **settings)
    assert learner.algorithm.needs().batch_size is None
    assert not [name for name in learner.weights("q") if name.startswith("target")]


def behaviour_value(step, epsilon):
    policy = reference.epsilon_greedy(q_values(step.old("q/online"), step.batch.next_obs), epsilon)
    return (policy * q_values(step.old("q/target"), step.batch.next_obs)).sum(-1)


def test_sarsa_bootstraps_from_the_action_taken_or_else_from_the_behaviour_policy():
    step = Learner("sarsa", **EPSILON).update(steps=50)
    batch = step.batch
    value = at(q_values(step.old("q/target"), batch.next_obs), batch.next_action)
    value[2] = behaviour_value(step, 0.5)[2]
    assert_learns_towards(step, batch.reward + batch.discount * value)


def test_monte_carlo_bootstraps_a_time_limits_tail_from_the_present_weights():
    learner = Learner("monte-carlo", tau=0.5, target_period=1, **EPSILON)
    learner.given(discount=np.array([0, 0, 0.3, 0, 0.7]))
    for _ in range(2):
        step = learner.update(steps=50)
        y = step.batch.reward + step.batch.discount * behaviour_value(step, 0.5)
        assert_learns_towards(step, y)


def test_soft_dqn_adds_entropy_to_the_target_and_subtracts_it_from_the_loss():
    step = Learner("soft-dqn", alpha=0.4).update()
    batch, online, target = step.batch, step.old("q/online"), step.old("q/target")
    assert "value/weight" in online

    def entropy(w, obs):
        return reference.entropy(reference.softmax(q_values(w, obs)))

    y = q_target(batch, online, target) + batch.discount * 0.4 * entropy(target, batch.next_obs)

    def loss(w):
        return q_loss(batch, y)(w) - 0.4 * (batch.weight * entropy(w, batch.obs)).mean()

    step.assert_descends("q", loss, "critic")
    step.assert_reports(entropy=entropy(online, batch.obs).mean())


@pytest.mark.parametrize("after", [False, True])
def test_huber_clips_each_rows_error_before_or_after_its_weight(after):
    learner = Learner("dqn", huber_threshold=1.5, prioritized=True, clip_after_weighting=after)
    step = learner.given(reward=np.array([0.1, 9, -4, -7, 0.5])).update()
    batch, online, target = step.batch, step.old("q/online"), step.old("q/target")
    error = q_target(batch, target, target) - at(q_values(online, batch.obs), batch.action)
    pull = batch.weight * np.clip(error, -1.5, 1.5)
    if after:
        pull = np.clip(batch.weight * error, -1.5, 1.5)

    def pulled(w):
        return -(pull * at(q_values(w, batch.obs), batch.action)).mean()

    assert_all_close(step.gradient("q"), reference.gradient(pulled, online))
    assert_near(step.errors[:, 0], error)


def test_continuous_critics_clip_their_errors_too():
    reward = np.full(ROWS, 100.0)
    step = Learner("ddpg", huber_threshold=1.5).given(reward=reward).update()
    # Their squared loss is δ², not ½δ², and the threshold continues its slope.
    expected = RATE * 2 * 1.5 * step.batch.weight.mean()
    assert_near(
        step.new("critic/online")["0/head/bias"],
        step.old("critic/online")["0/head/bias"] + expected,
    )


@pytest.mark.parametrize(
    ("settings", "updates", "tau"),
    [({}, 248, 0), ({}, 249, 1), ({"tau": 0.25, "target_period": 1}, 0, 0.25)],
)
def test_the_target_network_follows_by_tau_every_period(settings, updates, tau):
    Learner("dqn", **settings).update(updates=updates).assert_follows("q", tau)


def test_it_acts_greedily_and_values_the_given_action():
    learner = Learner("dqn")
    obs, action = learner.batch.obs, learner.batch.action
    q = q_values(learner.weights("q/online"), obs)
    assert_near(learner.act(obs), best(q))
    assert_near(learner.value(obs, action), at(q, action))


def assert_explores_with(learner, probabilities, steps=0):
    """In one state, to within four standard errors."""
    draws, obs = 4000, learner.batch.obs[0]
    action, _ = learner.explore(np.tile(obs, (draws, 1)), steps=steps)
    expected = probabilities(q_values(learner.weights("q/online"), obs))
    shares = np.bincount(action, minlength=ACTIONS) / draws
    np.testing.assert_array_less(abs(shares - expected), 4 * np.sqrt(expected / draws))


@pytest.mark.parametrize(("steps", "epsilon"), [(0, 0.9), (50, 0.5), (999, 0.1)])
def test_epsilon_falls_linearly_and_then_stays(steps, epsilon):
    learner = Learner("dqn", **EPSILON)
    assert_explores_with(learner, lambda q: reference.epsilon_greedy(q, epsilon), steps)
    learner.update(steps=steps).assert_reports(epsilon=epsilon)


def test_soft_dqn_explores_by_the_softmax_of_its_values():
    learner = Learner("soft-dqn").holding({"q/online/head/bias": [1, -1, 0]})
    assert_explores_with(learner, reference.softmax)
