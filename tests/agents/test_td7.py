"""TD7 and TD3+BC."""

import numpy as np

import polyak
from tests.agents import reference
from tests.agents.harness import Learner, assert_all_close, assert_near
from tests.agents.reference import linear, mlp, part

BOUNDS = np.array([-0.3, 0.1])


def elu(x):
    return np.where(x > 0, x, np.expm1(x))


def unit(x):
    return x / np.abs(x).mean(-1, keepdims=True)


def of_state(f, obs):
    return unit(mlp(part(f, "state"), obs, elu))


def of_action(f, obs, action):
    return mlp(part(f, "dynamics"), np.hstack([of_state(f, obs), action]), elu)


def actor(w, f, obs):
    return np.tanh(mlp(w, np.hstack([unit(linear(w, "lift", obs)), of_state(f, obs)])))


def critics(w, f, obs, action):
    def one(w):
        lifted = unit(linear(w, "lift", np.hstack([obs, action])))
        return mlp(w, np.hstack([lifted, of_state(f, obs), of_action(f, obs, action)]), elu)[:, 0]

    return np.array([one(part(w, i)) for i in "01"])


def learner(**settings):
    made = Learner("td7", smoothing_std=0, **settings)
    return made.holding({"value_bounds": BOUNDS, "target_range": BOUNDS})


def test_each_network_descends_its_loss_with_the_embedder_of_its_own_generation():
    step = learner().update(updates=1)
    batch, fixed, older = step.batch, step.old("embedder/target"), step.old("older_embedder")
    reached = of_state(step.old("embedder/online"), batch.next_obs)
    step.assert_descends(
        "embedder", lambda f: ((of_action(f, batch.obs, batch.action) - reached) ** 2).mean()
    )

    action = actor(step.old("actor/target"), older, batch.next_obs)
    value = critics(step.old("critic/target"), older, batch.next_obs, action).min(0)
    assert (value != value.clip(*BOUNDS)).any()
    y = batch.reward + batch.discount * value.clip(*BOUNDS)

    def critic_loss(w):
        errors = y - critics(w, fixed, batch.obs, batch.action)
        return (2 * batch.weight * reference.huber(errors)).mean(-1).sum()

    def actor_loss(w):
        action = actor(w, fixed, batch.obs)
        return -critics(step.new("critic/online"), fixed, batch.obs, action).mean()

    step.assert_descends("critic", critic_loss)
    step.assert_descends("actor", actor_loss)
    assert_near(step.after["target_range"], [min(*y, BOUNDS[0]), max(*y, BOUNDS[1])])


def test_every_copy_and_the_bounds_move_together_and_only_when_due():
    stepping = learner(target_period=2)
    first, second = stepping.update(updates=0), stepping.update(updates=1)
    assert not first.moved("older_embedder")
    assert_near(first.after["value_bounds"], BOUNDS)
    for network in ("actor", "critic", "embedder"):
        first.assert_follows(network, 0)
        second.assert_follows(network, 1)
    assert_all_close(second.new("older_embedder"), second.old("embedder/target"))
    assert_near(second.after["value_bounds"], second.after["target_range"])


def test_its_priorities_are_loss_adjusted():
    priorities = polyak.TD7().needs().priorities
    assert (priorities.exponent, priorities.floor, priorities.weighted) == (0.4, 1, False)


def test_td3_bc_adds_cloning_to_a_value_whose_size_has_no_gradient():
    step = Learner("td3-bc").update(updates=1)
    batch, judges = step.batch, step.new("critic/online")

    def value(w):
        return reference.critics(judges, batch.obs, np.tanh(mlp(w, batch.obs)))[0]

    weight = 2.5 / np.abs(value(step.old("actor/online"))).mean()
    step.assert_descends(
        "actor",
        lambda w: (
            ((np.tanh(mlp(w, batch.obs)) - batch.action) ** 2).mean() - weight * value(w).mean()
        ),
    )
