import jax
import numpy as np
import pytest

from polyak import losses
from tests.losses.arrays import assert_close, floats


def test_the_gaussian_log_density_is_summed_over_dimensions():
    log_prob = losses.gaussian_log_prob(
        floats([[1, 4], [0, 0], [-1, 2]]), mean=floats([[0, 2]]), log_std=floats(np.log([[1, 2]]))
    )
    assert_close(log_prob, np.array([-1, -0.5, -0.5]) - np.log(4 * np.pi))


def test_noise_is_added_before_the_tanh():
    action, log_prob = losses.squashed_gaussian(
        mean=floats([0.5, -1]), log_std=floats(np.log([0.5, 2])), noise=floats([1, 0.5])
    )
    assert_close(action, [0.761594, 0])
    assert_close(log_prob, -0.625 - np.log(2 * np.pi) - np.log(1 - 0.761594**2))


@pytest.mark.parametrize("mean", [10, -10])
def test_the_log_probability_is_exact_where_tanh_has_saturated(mean):
    _, log_prob = losses.squashed_gaussian(
        mean=floats([mean]), log_std=floats([0]), noise=floats([0])
    )
    assert_close(log_prob, 17.695, atol=5e-4)


def test_the_squashed_density_integrates_to_one_between_minus_one_and_one():
    action, log_prob = losses.squashed_gaussian(
        mean=floats([[0.3]]),
        log_std=floats([[-0.5]]),
        noise=floats(np.linspace(-6, 6, 999))[:, None],
    )
    assert_close(np.trapezoid(np.exp(log_prob), np.ravel(action)), 1, atol=1e-4)


def test_smoothing_clips_the_noise_and_then_the_action():
    action = losses.smoothed_action(
        floats([0, 0, 0.9, -0.8]), noise=floats([1, -9, 2, -9]), std=0.2, clip=0.5
    )
    assert_close(action, [0.2, -0.5, 1, -1])


def test_the_temperature_rises_while_the_entropy_is_below_its_target():
    def loss(log_alpha, log_prob):
        return losses.temperature_loss(log_alpha, log_prob=log_prob, target_entropy=-2.0)

    value, slopes = jax.value_and_grad(loss, (0, 1))(floats(0.5), floats([3, 4, 8]))
    assert_close(value, -1.5)
    assert_close(slopes[0], -3)
    assert_close(slopes[1], [0, 0, 0])
