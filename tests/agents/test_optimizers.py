"""Clipping, decay, optimisers, rates and the averaged policy, in both families."""

import numpy as np
import optax
import pytest

from tests.agents import reference
from tests.agents.harness import RATE, Learner, assert_all_close, assert_near, norm

# With the actor on the old critics, no network's gradient depends on another's step.
SETTINGS = {"dqn": {}, "ddpg": {"actor_sees_old_critics": True}}
NETWORKS = {"dqn": ["q"], "ddpg": ["critic", "actor"]}


@pytest.fixture(scope="module", params=SETTINGS)
def assert_steps_by(request):
    """Checks each network's step, over the rate, as a function of its gradient and weights."""
    name = request.param
    plain = Learner(name, **SETTINGS[name]).update()

    def check(expected, steps=0, **settings):
        step = Learner(name, **SETTINGS[name], **settings).update(steps=steps)
        for network in NETWORKS[name]:
            slopes, w = plain.gradient(network), plain.old(f"{network}/online")
            wanted = {n: expected(slopes[n], w[n], norm(slopes)) for n in slopes}
            assert_all_close(step.gradient(network), wanted)
        step.assert_reports(critic_grad_norm=plain.metrics["critic_grad_norm"])

    return check


@pytest.mark.parametrize("limit", [0.05, 1e3])
def test_the_global_norm_is_clipped(assert_steps_by, limit):
    assert_steps_by(lambda g, w, total: g * min(1, limit / total), max_grad_norm=limit)


def test_each_tensors_norm_can_be_clipped_instead(assert_steps_by):
    assert_steps_by(
        lambda g, w, total: g * min(1, 0.1 / np.linalg.norm(g)),
        max_grad_norm=0.1,
        clip_per_tensor=True,
    )


def test_weight_decay_is_added_after_clipping(assert_steps_by):
    assert_steps_by(
        lambda g, w, total: g * 0.05 / total + 0.3 * w, weight_decay=0.3, max_grad_norm=0.05
    )


@pytest.mark.parametrize(("steps", "fraction"), [(0, 1), (25, 0.8), (100, 0.2), (999, 0.2)])
def test_rates_fall_linearly_and_then_stay(assert_steps_by, steps, fraction):
    assert_steps_by(
        lambda g, w, total: fraction * g, steps, decay_steps=100, final_rate_fraction=0.2
    )


def test_a_finished_optax_optimiser_brings_its_own_rate(assert_steps_by):
    assert_steps_by(lambda g, w, total: 3 * g, optimizer=optax.sgd(3 * RATE))


def test_an_optax_optimiser_gets_the_weights(assert_steps_by):
    def decaying(rate):
        return optax.chain(optax.add_decayed_weights(0.3), optax.sgd(rate))

    assert_steps_by(lambda g, w, total: g + 0.3 * w, optimizer=decaying)


def adam(gradients):
    first = sum(0.1 * 0.9**age * g for age, g in enumerate(reversed(gradients)))
    second = sum(0.001 * 0.999**age * g**2 for age, g in enumerate(reversed(gradients)))
    count = len(gradients)
    return first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 0.01)


def rmsprop(gradients):
    second = sum(0.01 * 0.99**age * g**2 for age, g in enumerate(reversed(gradients)))
    return gradients[-1] / (np.sqrt(second) + 0.01)


@pytest.mark.parametrize("rule", [adam, rmsprop])
def test_the_built_in_optimisers_follow_their_equations(rule):
    learner, history = Learner("dqn", optimizer=rule.__name__, optimizer_epsilon=0.01), []
    for _ in range(3):
        step = learner.update()
        y = reference.q_target(step.batch, step.old("q/target"), step.old("q/target"))
        history.append(reference.gradient(reference.q_loss(step.batch, y), step.old("q/online")))
        expected = {name: rule([g[name] for g in history]) for name in history[0]}
        assert_all_close(step.gradient("q"), expected)


@pytest.mark.parametrize(("name", "dual"), [("sac", "log_alpha"), ("mpo", "duals")])
def test_weight_decay_never_acts_on_temperatures_or_duals(name, dual):
    def optimizer(rate):
        return optax.adamw(rate, weight_decay=0.5)

    start = {"initial_alpha": 0.1} if name == "sac" else {}
    plain = Learner(name, **start).update()
    decayed = Learner(name, weight_decay=0.5, optimizer=optimizer, **start).update()
    assert plain.moved(f"{dual}")
    np.testing.assert_equal(decayed.new(dual), plain.new(dual))


def test_actor_critic_and_dual_have_their_own_rates_which_all_decay():
    old = {"actor_sees_old_critics": True}
    plain = Learner("sac", **old).update()
    rates = {"learning_rate": 0.5, "actor_learning_rate": 0.25, "dual_learning_rate": 0.01}
    step = Learner("sac", decay_steps=10, final_rate_fraction=0.5, **rates, **old).update(steps=10)
    assert_all_close(step.gradient("critic", 0.25), plain.gradient("critic"))
    assert_all_close(step.gradient("actor", 0.125), plain.gradient("actor"))
    assert_near(abs(step.after["log_alpha/online"]), 0.005)


@pytest.mark.parametrize(
    ("name", "network", "policy"),
    [
        ("dqn", "q", lambda w, obs: reference.best(reference.q_values(w, obs))),
        ("ddpg", "actor", lambda w, obs: np.tanh(reference.mlp(w, obs))),
        ("sac", "actor", lambda w, obs: np.tanh(reference.gaussian(w, obs)[0])),
    ],
    ids=["dqn", "ddpg", "sac"],
)
def test_the_averaged_policy_is_evaluated_and_has_no_part_in_training(name, network, policy):
    learner, plain = Learner(name, average_policy=True), Learner(name)
    step, expected, obs = learner.update(), plain.update(), plain.batch.obs
    step.assert_follows(network, 0.001, copy="average")
    assert_near(learner.act(obs), policy(step.new(f"{network}/average"), obs))
    assert (learner.act(obs) != plain.act(obs)).any()
    np.testing.assert_equal({name: step.after[name] for name in expected.after}, expected.after)
    np.testing.assert_equal(learner.explore(obs, steps=10**6), plain.explore(obs, steps=10**6))
