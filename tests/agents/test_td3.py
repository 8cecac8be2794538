import jax
import numpy as np
import pytest

from tests.agents import reference
from tests.agents.harness import (
    ACTIONS,
    FEATURES,
    KEY,
    ROWS,
    Learner,
    assert_near,
    equations,
    recorded_noise,
    traced_update,
)

REDUCTIONS = {"first": lambda q: q[0], "mean": lambda q: q.mean(0), "min": lambda q: q.min(0)}


def target(step, noise, how="min"):
    batch = step.batch
    action = np.clip(
        np.tanh(reference.mlp(step.old("actor/target"), batch.next_obs)) + noise, -1, 1
    )
    q = reference.critics(step.old("critic/target"), batch.next_obs, action)
    return batch.reward + batch.discount * REDUCTIONS[how](q)


def actor_loss(step, judges, how="first"):
    def loss(w):
        action = np.tanh(reference.mlp(w, step.batch.obs))
        return -REDUCTIONS[how](reference.critics(judges, step.batch.obs, action)).mean()

    return loss


@pytest.mark.parametrize("how", ["min", "first"])
def test_critics_descend_to_the_target_at_a_smoothed_action(how):
    step = Learner("td3", smoothing_std=0.7, smoothing_clip=0.6, target_critic=how).update()
    (noise,) = step.noise
    assert noise.size == ROWS * ACTIONS
    y = target(step, np.clip(0.7 * noise.reshape(ROWS, ACTIONS), -0.6, 0.6), how)
    step.assert_descends("critic", reference.critic_loss(step.batch, y))
    q = reference.critics(step.old("critic/online"), step.batch.obs, step.batch.action)
    assert_near(step.errors, (y - q).T)
    step.assert_reports(q1=q[0].mean(), q2=q[1].mean(), target=y.mean())


def test_smoothing_noise_can_be_drawn_for_each_critic():
    step = Learner("td3", smoothing_per_critic=True).update()
    (noise,) = step.noise
    assert noise.shape == (ROWS, 2, ACTIONS)
    y = np.array([target(step, np.clip(0.2 * noise[:, i], -0.5, 0.5)) for i in range(2)])
    step.assert_descends("critic", reference.critic_loss(step.batch, y))


@pytest.mark.parametrize("how", REDUCTIONS)
def test_the_actor_ascends_the_critics_after_their_step(how):
    step = Learner("td3", actor_critic=how).update(updates=1)
    loss = actor_loss(step, step.new("critic/online"), how)
    step.assert_descends("actor", loss)
    step.assert_reports(policy_q=-loss(step.old("actor/online")))


def test_the_actor_can_follow_the_critics_from_before_their_step():
    step = Learner("td3", actor_sees_old_critics=True).update(updates=1)
    step.assert_descends("actor", actor_loss(step, step.old("critic/online")))


def test_ddpg_has_one_critic_no_smoothing_and_no_delay():
    step = Learner("ddpg").update()
    assert step.errors.shape == (ROWS, 1)
    step.assert_descends("critic", reference.critic_loss(step.batch, target(step, 0)))
    step.assert_descends("actor", actor_loss(step, step.new("critic/online")))
    step.assert_follows("actor", 0.005)
    step.assert_follows("critic", 0.005)


@pytest.mark.parametrize(
    ("settings", "actor_target", "critic_target"),
    [
        ({}, "..x", "..x"),
        ({"critic_targets": "every-update"}, "..x", "xxx"),
        ({"target_period": 2}, ".x.", ".x."),
    ],
)
def test_the_actor_and_the_targets_move_only_when_due(settings, actor_target, critic_target):
    learner = Learner("td3", actor_delay=3, tau=0.25, **settings)
    for updates in range(3):
        step = learner.update(updates=updates)
        assert step.moved("critic/online")
        assert step.moved("actor/online") == (updates == 2)
        assert np.isnan(step.metrics["actor_loss"]) == (updates != 2)
        step.assert_follows("actor", 0.25 * (actor_target[updates] == "x"))
        step.assert_follows("critic", 0.25 * (critic_target[updates] == "x"))


def test_the_actors_gradient_is_not_computed_on_delayed_steps():
    def always_differentiates_the_actor(delay):
        jaxpr = traced_update(Learner("td3", actor_hidden=(11,), actor_delay=delay))
        return any(
            eqn.primitive.name == "dot_general" and {*eqn.outvars[0].aval.shape} == {FEATURES, 11}
            for eqn in equations(jaxpr, skip=["cond"])
        )

    assert always_differentiates_the_actor(1)
    assert not always_differentiates_the_actor(2)


def test_it_acts_with_the_tanh_of_the_actor_and_values_with_the_mean_critic():
    learner = Learner("td3")
    obs, action = learner.batch.obs, learner.batch.action
    assert_near(learner.act(obs), np.tanh(reference.mlp(learner.weights("actor/online"), obs)))
    q = reference.critics(learner.weights("critic/online"), obs, action)
    assert_near(learner.value(obs, action), q.mean(0))


def test_gaussian_acting_noise_is_drawn_for_each_row_and_dimension():
    learner = Learner("td3", noise_std=0.8)
    with recorded_noise() as noise:
        action, _ = learner.explore(learner.batch.obs)
    assert noise[0].shape == (ROWS, ACTIONS)
    assert_near(action, np.clip(learner.act(learner.batch.obs) + 0.8 * noise[0], -1, 1))


def test_correlated_noise_carries_over_from_step_to_step():
    learner = Learner("ddpg", noise="ornstein-uhlenbeck", noise_theta=0.25, noise_std=0.3)
    carry, expected = learner.agent.start_episodes(KEY, ROWS), 0
    for key in jax.random.split(KEY, 3):
        with recorded_noise() as noise:
            action, carry = learner.explore(learner.batch.obs, carry=carry, key=key)
        expected = expected - 0.25 * expected + 0.3 * noise[0]
        assert_near(action, np.clip(learner.act(learner.batch.obs) + expected, -1, 1))
