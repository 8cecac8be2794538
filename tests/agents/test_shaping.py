import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polyak
from tests.agents import reference
from tests.agents.harness import ACTIONS, HEADS, ROWS, Learner, assert_all_close, assert_near
from tests.agents.reference import at, best, head_values, q_values


def assert_learns_as_from(shaped, plain, bonus):
    """A shaped update is the plain one on rewards that have the bonus added."""
    expected = plain.given(reward=plain.batch.reward + bonus).update()
    step = shaped.update()
    assert_all_close(step.after, expected.after)
    assert_near(step.errors, expected.errors)


def shares(q, legal):
    return np.eye(ACTIONS)[best(q, legal)].mean(0)


BONUSES = {
    "constant": lambda q, action, legal: 1,
    "uncertainty": lambda q, action, legal: q[:, range(ROWS), action].std(0),
    "vote-entropy": lambda q, action, legal: reference.entropy(shares(q, legal)),
    "vote-munchausen": lambda q, action, legal: np.log(at(shares(q, legal), action).clip(0.01)),
}


@pytest.mark.parametrize("kind", BONUSES)
def test_built_in_bonuses_come_from_the_target_heads_at_s(kind):
    shaped = Learner("bootstrapped-dqn", prior_scale=0, shaping=kind, shaping_factor=0.7)
    plain = Learner("bootstrapped-dqn", prior_scale=0)
    batch = plain.batch
    legal = np.ones((ROWS, ACTIONS), bool)
    legal[0, batch.action[0]] = False  # so that no head chooses it, and the floor is reached
    q = head_values(plain.weights("q/target"), batch.obs, HEADS)
    bonus = 0.7 * BONUSES[kind](q, batch.action, legal)
    assert_learns_as_from(shaped.given(mask=legal), plain.given(mask=legal), bonus)


@pytest.mark.parametrize(
    ("name", "settings"), [("dqn", {"n_step": 3}), ("monte-carlo", {}), ("q-lambda", {})]
)
def test_a_potential_adds_its_discounted_difference(name, settings):
    shaped = Learner(
        name, shaping="potential", potential=lambda s: s[0] * s[3], shaping_factor=0.7, **settings
    )
    batch = shaped.batch
    here, there = (obs[..., 0] * obs[..., 3] for obs in (batch.obs, batch.next_obs))
    assert_learns_as_from(shaped, Learner(name, **settings), 0.7 * (batch.discount * there - here))


def test_a_potential_sees_observations_as_the_environment_gave_them():
    shaped = Learner("dqn", shaping="potential", potential=lambda s: s["height"])
    batch, height = shaped.batch, np.arange(ROWS) * 1.5
    shaped.given(raw=batch.replace(obs={"height": height}, next_obs={"height": height + 1}))
    assert_learns_as_from(shaped, Learner("dqn"), batch.discount * (height + 1) - height)


def test_a_potential_must_give_one_number_for_an_observation():
    with pytest.raises(polyak.SettingsError, match="potential must return one number"):
        Learner("dqn", shaping="potential", potential=lambda s: s[:2]).update()


def test_the_users_function_gets_the_batch_the_target_values_and_a_key():
    keys = []

    def shaping(batch, values, key):
        keys.append(jax.random.key_data(key).tolist())
        return batch.reward + values.q[:, 0, 1] - 2 * values.next_q[:, 0, 2]

    shaped, plain = Learner("dqn", shaping=shaping), Learner("dqn")
    target, batch = plain.weights("q/target"), plain.batch
    bonus = q_values(target, batch.obs)[:, 1] - 2 * q_values(target, batch.next_obs)[:, 2]
    assert_learns_as_from(shaped, plain, bonus)
    shaped.update(key=jax.random.key(1))
    assert keys[0] != keys[1]


def test_shaping_by_the_online_networks_values_has_no_gradient():
    shaped = Learner(
        "q-learning", shaping=lambda batch, values, key: batch.reward + values.q[:, 0, 1]
    )
    plain = Learner("q-learning")
    assert_learns_as_from(shaped, plain, q_values(plain.weights("q/online"), plain.batch.obs)[:, 1])


def test_rewards_of_the_wrong_shape_are_refused():
    with pytest.raises(polyak.SettingsError, match=r"shape \(5,\), not \(5, 1\)"):
        Learner("dqn", shaping=lambda batch, values, key: jnp.zeros((ROWS, 1))).update()
