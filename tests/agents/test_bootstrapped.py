import jax
import numpy as np
import pytest

from tests.agents import reference
from tests.agents.harness import ACTIONS, HEADS, KEY, ROWS, Learner, assert_all_close, assert_near
from tests.agents.reference import at, best, head_values


def with_prior(w, prior, obs):
    return head_values(w, obs, HEADS) + 5 * head_values(prior, obs, HEADS)


def masked_loss(step, selector):
    batch, prior = step.batch, step.old("prior")
    chosen = best(with_prior(step.old(f"q/{selector}"), prior, batch.next_obs))
    value = at(with_prior(step.old("q/target"), prior, batch.next_obs), chosen)
    action, bits = np.tile(batch.action, (HEADS, 1)), batch.extras["heads"].T
    rest = (
        batch.reward + batch.discount * value - 5 * at(head_values(prior, batch.obs, HEADS), action)
    )

    def loss(w):
        error = rest - at(head_values(w, batch.obs, HEADS), action)
        return (bits * batch.weight * error**2 / 2).sum() / bits.sum()

    return loss


@pytest.mark.parametrize(("double", "selector"), [(True, "online"), (False, "target")])
def test_each_head_learns_from_its_own_rows_against_its_own_target(double, selector):
    step = Learner("bootstrapped-dqn", double=double).update()
    step.assert_descends("q", masked_loss(step, selector), "critic")
    np.testing.assert_equal(step.errors != 0, step.batch.extras["heads"])


@pytest.mark.parametrize("dueling", [False, True])
def test_a_shared_torsos_gradient_is_divided_by_the_number_of_heads(dueling):
    step = Learner("bootstrapped-dqn", shared_torso=True, dueling=dueling).update()
    plain = reference.gradient(masked_loss(step, "online"), step.old("q/online"))
    expected = {name: x / HEADS if name.startswith("layer") else x for name, x in plain.items()}
    assert_all_close(step.gradient("q"), expected)


def test_priors_are_distinct_fixed_and_optional():
    step = Learner("bootstrapped-dqn", weight_decay=0.5, target_period=1).update()
    assert not step.moved("prior")
    heads = np.concatenate([step.before["prior/head/bias"], step.before["q/online/head/bias"]])
    assert len(np.unique(heads, axis=0)) == 2 * HEADS
    assert Learner("bootstrapped-dqn", prior_scale=0).state.prior is None


def test_a_batch_that_no_head_owns_changes_nothing():
    nobody = {"heads": np.zeros((ROWS, HEADS), bool)}
    step = Learner("bootstrapped-dqn").given(extras=nobody).update()
    step.assert_reports(critic_loss=0, critic_grad_norm=0)
    assert not step.moved("q/online")


def test_each_bit_is_set_independently_with_the_keep_probability():
    bits = np.float64(
        Learner("bootstrapped-dqn", keep_probability=0.8).agent.extras(KEY, 4000)["heads"]
    )
    both = bits.T @ bits / len(bits)
    np.testing.assert_allclose(both, np.where(np.eye(HEADS), 0.8, 0.64), atol=0.03)


def test_episodes_draw_their_heads_uniformly():
    heads = Learner("bootstrapped-dqn").agent.start_episodes(KEY, 4000)
    np.testing.assert_allclose(np.bincount(heads) / 4000, [1 / HEADS] * HEADS, atol=0.025)


def test_each_environment_follows_its_own_head_and_keeps_it():
    learner = Learner("bootstrapped-dqn")
    obs, heads = learner.batch.obs, np.array([4, 0, 5, 2, 2])
    q = with_prior(learner.weights("q/online"), learner.weights("prior"), obs)
    for key in jax.random.split(KEY, 3):
        action, carry = learner.explore(obs, carry=heads, key=key)
        assert_near(action, best(q[heads, range(ROWS)]))
        assert_near(carry, heads)


@pytest.mark.parametrize(("choices", "winner"), [([0, 1, 1, 1, 2, 2], 1), ([2, 1, 1, 1, 2, 2], 2)])
def test_evaluation_takes_a_vote_and_breaks_ties_by_mean_value(choices, winner):
    learner = Learner("bootstrapped-dqn", prior_scale=0)
    q = np.eye(ACTIONS)[choices] * np.array([99, 1, 1, 1, 1, 1])[:, None]
    silent = 0 * learner.weights("q/online")["head/weight"]
    learner.holding({"q/online/head/weight": silent, "q/online/head/bias": q})
    obs, action = learner.batch.obs, learner.batch.action
    assert_near(learner.act(obs), [winner] * ROWS)
    assert_near(learner.value(obs, action), q.mean(0)[action])
