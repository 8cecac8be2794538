import jax
import jax.numpy as jnp
import numpy as np

from polyak import losses
from tests.losses.arrays import assert_close, bools, floats

Q = floats([[1, 5, 3], [4, 4, -2]])
LEGAL = bools([[1, 0, 1], [0, 0, 1]])
NONE_LEGAL = bools(np.zeros((2, 3)))


def test_take_reads_each_rows_own_action():
    assert_close(losses.take(Q, jnp.array([2, 0])), [3, 4])


def test_take_ignores_infinities_at_other_actions():
    q = floats([[-np.inf, 5, 3], [4, np.nan, -2]])
    assert_close(losses.take(q, jnp.array([2, 0])), [3, 4])


def test_greedy_is_the_first_best_legal_action():
    assert losses.greedy(Q).tolist() == [1, 0]
    assert losses.greedy(Q, LEGAL).tolist() == [2, 2]


def test_the_maximum_is_over_legal_actions():
    assert_close(losses.max_value(Q), [5, 4])
    assert_close(losses.max_value(Q, LEGAL), [3, -2])


def test_double_q_selects_with_one_estimate_and_evaluates_with_the_other():
    other = floats([[30, 20, 10], [40, 50, 60]])
    assert_close(losses.double_q_value(selector=Q, evaluator=other), [20, 40])
    assert_close(losses.double_q_value(selector=Q, evaluator=other, mask=LEGAL), [10, 60])


def test_epsilon_is_spread_over_the_legal_actions():
    assert_close(losses.epsilon_greedy(Q, 0.3), [[0.1, 0.8, 0.1], [0.8, 0.1, 0.1]])
    assert_close(losses.epsilon_greedy(Q, 0.3, LEGAL), [[0.15, 0, 0.85], [0, 0, 1]])


def test_entropy_is_summed_over_the_legal_actions():
    logits = floats(np.log([[1, 1, 1], [1, 2, 1]]))
    assert_close(losses.softmax_entropy(logits), [np.log(3), 1.5 * np.log(2)])
    assert_close(losses.softmax_entropy(logits, LEGAL), [np.log(2), 0])


def test_entropy_has_a_finite_gradient_where_probabilities_vanish():
    logits = floats([[0, 1e4, 0], [1, 2, 1]])
    for mask in (None, LEGAL, NONE_LEGAL):
        slope = jax.grad(lambda x, mask: losses.softmax_entropy(x, mask).sum())(logits, mask)
        assert np.isfinite(slope).all()


def test_a_state_with_no_legal_action_gives_finite_results():
    assert np.isfinite(losses.max_value(Q, NONE_LEGAL)).all()
    assert np.isfinite(losses.double_q_value(selector=Q, evaluator=Q, mask=NONE_LEGAL)).all()
    assert np.isfinite(losses.epsilon_greedy(Q, 0.3, NONE_LEGAL)).all()
    assert np.isfinite(losses.softmax_entropy(Q, NONE_LEGAL)).all()


def test_advantages_are_centred_within_each_state():
    assert_close(losses.dueling(value=floats([10, 20]), advantage=Q), [[8, 12, 10], [22, 22, 16]])


def test_padding_is_left_out_of_the_centring():
    q = losses.dueling(value=floats([10, 20]), advantage=Q, exists=bools([[1, 1, 1], [1, 1, 0]]))
    assert_close(q, [[8, 12, 10], [20, 20, 14]])


def test_votes_are_the_shares_of_the_heads():
    heads = floats([[1, 5, 3], [4, 0, 2], [0, 9, 1], [0, 1, 2]])
    assert_close(losses.votes(heads), [0.25, 0.5, 0.25])
    assert_close(losses.votes(heads, bools([[1, 0, 1]])), [0.25, 0, 0.75])
