"""LayerNorm, activations, and the user's own networks and losses."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import polyak
from tests.agents import reference
from tests.agents.harness import HIDDEN, KEY, Learner, assert_near
from tests.agents.reference import at, q_loss, q_target

ACTIVATIONS = {
    "tanh": np.tanh,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x * special.expit(x),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_activation_is_the_chosen_one(name):
    learner = Learner("dqn", activation=name)
    obs, action = learner.batch.obs, learner.batch.action
    q = reference.mlp(learner.weights("q/online"), obs, ACTIVATIONS[name])
    assert_near(learner.value(obs, action), at(q, action))


def test_layer_norm_comes_before_each_activation_and_is_learnt():
    step = Learner("dqn", layer_norm=True, hidden=(HIDDEN, HIDDEN)).update()
    assert "q/online/norm/1/scale" in step.before
    y = q_target(step.batch, step.old("q/target"), step.old("q/target"))
    step.assert_descends("q", q_loss(step.batch, y), "critic")


def dropping(inputs, key):
    layers = [eqx.nn.Linear(inputs, HIDDEN, key=key), eqx.nn.Lambda(jnp.tanh), eqx.nn.Dropout(0.5)]
    return eqx.nn.Sequential(layers)


@pytest.mark.parametrize(
    ("name", "networks"),
    [
        ("dqn", ["q"]),
        pytest.param("ddpg", ["critic", "actor"], marks=pytest.mark.long),
        pytest.param("bootstrapped-dqn", ["q"], marks=pytest.mark.long),
        pytest.param("tandem", ["q", "passive/q"], marks=pytest.mark.long),
        pytest.param("sac-v", ["critic", "actor", "value"], marks=pytest.mark.long),
        pytest.param("mpo", ["critic", "actor"], marks=pytest.mark.long),
    ],
)
def test_the_users_network_learns_with_dropout_drawn_from_the_updates_key(name, networks):
    keys = (KEY, KEY, jax.random.key(1))
    first, again, other = (Learner(name, network=dropping).update(key=key) for key in keys)
    np.testing.assert_equal(first.after, again.after)
    for network in networks:
        slopes, others = first.gradient(network), other.gradient(network)
        assert any(name.count("user/") for name in slopes)
        assert all(x.any() for x in slopes.values())
        assert any((slopes[name] != others[name]).any() for name in slopes)


def test_dropout_is_off_in_values_and_in_targets():
    learner = Learner("dqn", network=dropping)
    batch = learner.batch

    def q(copy, obs):
        w = learner.weights(f"q/{copy}")
        x = np.tanh(obs @ w["user/layers/0/weight"].T + w["user/layers/0/bias"])
        return reference.linear(w, "head", x)

    assert_near(learner.value(batch.obs, batch.action), at(q("online", batch.obs), batch.action))
    y = batch.reward + batch.discount * q("target", batch.next_obs).max(-1)
    learner.update().assert_reports(target=y.mean())


def test_each_row_gets_its_own_dropout():
    learner = Learner("dqn", network=dropping)
    learner.batch = jax.tree.map(lambda x: x[[0] * len(x)], learner.batch)
    assert len(np.unique(learner.update().errors)) > 1


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (lambda n, key: eqx.nn.BatchNorm(n, "batch", mode="batch"), "BatchNorm.*LayerNorm"),
        (lambda n, key: eqx.nn.Linear(n, "scalar", key=key), "one input to one vector"),
        (lambda n, key: eqx.Partial(jnp.multiply, jnp.arange(n)), "floating-point"),
    ],
    ids=["BatchNorm", "scalar", "integers"],
)
def test_an_unfit_network_is_refused(network, reason):
    with pytest.raises(polyak.SettingsError, match=reason):
        Learner("dqn", network=network)


def lopsided(prediction, target):
    return (target - prediction) ** 4 / 9 + prediction


def test_the_users_loss_trains_a_q_network():
    step = Learner("dqn", critic_loss=lopsided).update()
    y = q_target(step.batch, step.old("q/target"), step.old("q/target"))
    loss = q_loss(step.batch, y, each=lambda error: lopsided(y - error, y))
    step.assert_descends("q", loss, "critic")


def test_the_users_loss_trains_continuous_critics():
    learner = Learner("td3", critic_loss=lopsided)
    step = learner.given(discount=0 * learner.batch.discount).update()
    batch = step.batch

    def loss(w):
        q = reference.critics(w, batch.obs, batch.action)
        return (batch.weight * lopsided(q, batch.reward)).mean(-1).sum()

    step.assert_descends("critic", loss)


@pytest.mark.parametrize("name", ["dqn", "ddpg"])
def test_a_loss_that_is_already_averaged_is_refused(name):
    with pytest.raises(polyak.SettingsError, match="one loss for each prediction"):
        Learner(name, critic_loss=lambda q, y: ((q - y) ** 2).mean()).update()
