"""RLax as an independent oracle. Its functions take one example, and so are mapped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

from polyak import losses
from tests.losses.arrays import assert_close, drawn, floats

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

Q, NEXT_Q, OTHER_Q = (drawn(seed, 5, 3) for seed in range(3))
ACTION, NEXT_ACTION = jnp.array([0, 2, 1, 1, 2]), jnp.array([1, 0, 2, 1, 0])
REWARD, DISCOUNT = drawn(3, 5), floats([0.9, 0, 0.81, 0.9, 0.5])


def oracle(function, *arrays):
    with jax.numpy_rank_promotion("allow"):
        return jax.jit(function)(*arrays)


def td_error(next_value):
    target = losses.td_target(reward=REWARD, discount=DISCOUNT, next_value=next_value)
    return target - losses.take(Q, ACTION)


def rlax_error(rule, *ahead):
    return oracle(jax.vmap(rule), Q, ACTION, REWARD, DISCOUNT, *ahead)


def test_q_learning():
    assert_close(td_error(losses.max_value(NEXT_Q)), rlax_error(rlax.q_learning, NEXT_Q))


def test_double_q_learning():
    ours = td_error(losses.double_q_value(selector=OTHER_Q, evaluator=NEXT_Q))
    assert_close(ours, rlax_error(rlax.double_q_learning, NEXT_Q, OTHER_Q))


def test_sarsa():
    ours = td_error(losses.take(NEXT_Q, NEXT_ACTION))
    assert_close(ours, rlax_error(rlax.sarsa, NEXT_Q, NEXT_ACTION))


def test_lambda_returns_of_a_batch_of_sequences():
    reward, value = drawn(4, 3, 7), drawn(5, 3, 7)
    discount, trace = (floats(0.9 * (np.array(drawn(seed, 3, 7)) > -1)) for seed in (6, 7))
    ours = losses.lambda_returns(reward=reward, discount=discount, next_value=value, trace=trace)
    assert_close(ours, oracle(jax.vmap(rlax.lambda_returns), reward, discount, value, trace))


def test_pengs_q_lambda():
    returns = losses.lambda_returns(
        reward=REWARD, discount=DISCOUNT, next_value=losses.max_value(NEXT_Q), trace=0.7
    )
    theirs = oracle(rlax.q_lambda, Q, ACTION, REWARD, DISCOUNT, NEXT_Q, 0.7)
    assert_close(returns - losses.take(Q, ACTION), theirs)


def test_huber_and_squared_losses():
    assert_close(losses.huber(Q, 0.6), oracle(rlax.huber_loss, Q, 0.6))
    assert_close(losses.huber(Q, None), oracle(rlax.l2_loss, Q))


def test_epsilon_greedy():
    assert_close(losses.epsilon_greedy(Q, 0.3), oracle(rlax.epsilon_greedy(0.3).probs, Q))


def test_softmax_entropy():
    assert_close(losses.softmax_entropy(Q), oracle(rlax.softmax().entropy, Q))


def test_gaussian_log_prob():
    theirs = oracle(rlax.gaussian_diagonal().logprob, Q, NEXT_Q, jnp.exp(OTHER_Q))
    assert_close(losses.gaussian_log_prob(Q, mean=NEXT_Q, log_std=OTHER_Q), theirs)


def test_squashed_gaussian():
    # RLax bounds its own inputs: μ = tanh(·), and here log σ = tanh(·) − 1.
    action, ours = losses.squashed_gaussian(
        mean=jnp.tanh(Q), log_std=jnp.tanh(NEXT_Q) - 1, noise=OTHER_Q
    )
    theirs = oracle(rlax.squashed_gaussian(-2, 0).logprob, action, Q, NEXT_Q, None)
    assert_close(ours, theirs, atol=1e-4)


def test_popart():
    # RLax sums a batch's steps where Polyak averages them.
    begin, step = rlax.popart(1, 0.2 / len(REWARD), 1e-4, 1e9)
    weight, bias = drawn(8, 4, 1), drawn(9, 1)
    layer, state, moments = {"w": weight, "b": bias}, begin(), losses.Moments(*floats([0, 1, 1]))
    for targets in (10 * REWARD + 3, REWARD - 7):
        layer, state = oracle(step, layer, state, targets, jnp.zeros(5, int))
        new = losses.update_moments(moments, targets, step=0.2, min_scale=1e-4, max_scale=1e9)
        weight, bias = losses.preserve_outputs(weight, bias, old=moments, new=new)
        moments = new
        assert_close([new.mean, new.scale], [state.shift[0], state.scale[0]])
        assert_close(weight, layer["w"])
        assert_close(bias, layer["b"])


def test_mpos_weights_at_the_temperature_where_the_dual_is_flat():
    def dual(eta):
        bound = rlax.LagrangePenalty(eta, 0.1)
        loss, weights, _ = rlax.mpo_compute_weights_and_temperature_loss(Q, bound, lambda x: x, 1)
        return loss.mean(), weights

    eta = losses.mpo_temperature(Q, 0.1)
    slope, weights = oracle(jax.grad(dual, has_aux=True), eta)
    assert_close(slope, 0, atol=1e-5)
    assert_close(losses.mpo_weights(Q, eta)[0], weights)


def test_mpos_decoupled_kl():
    log_std, target_log_std = 0.5 * OTHER_Q, 0.5 * drawn(10, 5, 3)
    ours = losses.decoupled_kl(
        mean=Q, log_std=log_std, target_mean=NEXT_Q, target_log_std=target_log_std
    )
    kl = jax.vmap(jax.vmap(rlax.multivariate_normal_kl_divergence))  # of each dimension alone
    mean, std, old_mean, old_std = (
        x[..., None] for x in (Q, jnp.exp(log_std), NEXT_Q, jnp.exp(target_log_std))
    )
    assert_close(ours[0], oracle(kl, old_mean, old_std, mean, old_std).mean(0))
    assert_close(ours[1], oracle(kl, old_mean, old_std, old_mean, std).mean(0))
