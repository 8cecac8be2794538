import jax
import numpy as np
import pytest
from scipy import optimize, special

from polyak import losses
from tests.losses.arrays import assert_close, drawn, floats

solve = jax.jit(losses.mpo_temperature, static_argnums=1)


def test_weights_are_a_softmax_over_each_states_samples():
    q = floats(2 * np.log([[1, 2, 1], [5, 5, 5]]))
    weights, kl = losses.mpo_weights(q, floats(2))
    assert_close(weights, [[0.25, 0.5, 0.25], [1 / 3] * 3])
    assert_close(kl, (np.log(3) - 1.5 * np.log(2)) / 2)


def test_weights_have_no_gradient():
    slope = jax.grad(lambda q: losses.mpo_weights(q, floats(2))[0][0, 0])(drawn(0, 2, 3))
    assert_close(slope, np.zeros((2, 3)))


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 1.0])
@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1, 0), (0.1, -1e3), (1e5, 0)])
def test_the_temperature_minimises_the_dual_as_scipy_does(scale, offset, epsilon):
    q = scale * drawn(0, 5, 20) + offset

    def dual(log_eta):
        eta = np.exp(log_eta)
        centred = np.float64(q) - offset
        return eta * (epsilon + special.logsumexp(centred / eta, axis=1, b=1 / 20).mean())

    best = optimize.minimize_scalar(dual, bounds=(-14, 20), options={"xatol": 1e-8})
    assert_close(solve(q, epsilon), np.exp(best.x), rtol=2e-4, atol=0)


def test_equal_values_give_the_lowest_temperature_and_uniform_weights():
    q = floats(np.full((5, 20), 1e4))
    assert_close(solve(q, 0.1), 1e-6, rtol=1e-4, atol=0)
    assert_close(losses.mpo_weights(q, solve(q, 0.1))[0], np.full((5, 20), 0.05))


def test_the_fit_sums_over_dimensions_and_moves_mean_and_spread_apart():
    loss = losses.decoupled_fit(
        floats([[[0, 0], [2, 0], [0, 4]]]),
        floats([[0.5, 0.25, 0.25]]),
        mean=floats([[2, 0]]),
        log_std=floats(np.log([[2, 2]])),
        target_mean=floats([[0, 0]]),
        target_log_std=floats([[0, 0]]),
    )
    of_mean = 0.5 * 2 + 0.25 * 0 + 0.25 * 10 + np.log(2 * np.pi)
    of_spread = 0.5 * 0 + 0.25 * 0.5 + 0.25 * 2 + np.log(8 * np.pi)
    assert_close(loss, of_mean + of_spread)


def test_each_dimension_has_a_kl_for_its_mean_and_one_for_its_spread():
    of_mean, of_spread = losses.decoupled_kl(
        mean=floats([[1, 0, 0], [3, 0, 0]]),
        log_std=floats(np.log([[2, 4, 1]] * 2)),
        target_mean=floats(np.zeros((2, 3))),
        target_log_std=floats(np.log([[2, 2, 2]] * 2)),
    )
    assert_close(of_mean, [0.625, 0, 0])
    assert_close(of_spread, [0, np.log(2) + 0.125 - 0.5, 1.5 - np.log(2)])


def test_the_spreads_kl_is_accurate_at_the_size_of_its_bound():
    zeros = floats(np.zeros((2, 3)))
    _, kl = losses.decoupled_kl(
        mean=zeros, log_std=zeros + 1e-3, target_mean=zeros, target_log_std=zeros
    )
    assert_close(kl, [1e-3 + np.exp(-2e-3) / 2 - 0.5] * 3, rtol=1e-3, atol=0)
