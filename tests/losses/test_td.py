import jax
import numpy as np
import pytest

from polyak import losses
from tests.losses.arrays import assert_close, bools, floats


def test_the_target_is_the_reward_plus_the_discounted_value():
    target = losses.td_target(
        reward=floats([1, 2, 3]), discount=floats([0.5, 0, 0.25]), next_value=floats([10, 20, -8])
    )
    assert_close(target, [6, 2, 1])


def test_a_terminal_target_is_the_reward_whatever_the_next_value():
    target = losses.td_target(
        reward=floats([1, 2, 3]), discount=floats([0] * 3), next_value=floats([-np.inf, np.nan, 5])
    )
    assert_close(target, [1, 2, 3])


def test_targets_have_no_gradient():
    def total(x):
        given = {"reward": x, "discount": x, "next_value": x}
        return (losses.td_target(**given) + losses.lambda_returns(**given, trace=0.5)).sum()

    assert_close(jax.grad(total)(floats([1, 2, 3])), [0, 0, 0])


@pytest.mark.parametrize(
    ("discount", "trace", "expected"),
    [
        pytest.param([0.5, 0.5, 0.5], [0, 0, 0], [6, 12, 18], id="one step"),
        pytest.param([0.5, 0.5, 0.5], [1, 1, 1], [6.5, 11, 18], id="whole return"),
        pytest.param([0.5, 0.5, 0.5], [0.5, 0.5, 0.5], [6.375, 11.5, 18], id="mixed"),
        pytest.param([0.5, 0, 0.5], [0.5, 0.5, 0.5], [4, 2, 18], id="termination"),
        pytest.param([0.5, 0.5, 0.5], [0.5, 0, 0.5], [6.5, 12, 18], id="time limit"),
    ],
)
def test_lambda_returns(discount, trace, expected):
    returns = losses.lambda_returns(
        reward=floats([1, 2, 3]),
        discount=floats(discount),
        next_value=floats([10, 20, 30]),
        trace=floats(trace),
    )
    assert_close(returns, expected)


@pytest.mark.parametrize(
    ("threshold", "value", "slope"),
    [(None, [4.5, 0.125, 12.5], [-3, 0.5, 5]), (2.0, [4, 0.125, 8], [-2, 0.5, 2])],
)
def test_huber_clips_the_slope_at_its_threshold(threshold, value, slope):
    error = floats([-3, 0.5, 5])
    assert_close(losses.huber(error, threshold), value)
    assert_close(jax.grad(lambda e: losses.huber(e, threshold).sum())(error), slope)


@pytest.mark.parametrize(("after", "slope"), [(False, [0.25, -0.5, 0]), (True, [0.75, -1, 0])])
def test_weights_act_after_the_clip_or_before_it(after, slope):
    def total(error):
        weight = floats([0.25, 0.5, 0])
        return losses.weighted_td_loss(
            error, weight=weight, threshold=1.0, clip_after_weighting=after
        ).sum()

    assert_close(jax.grad(total)(floats([3, -4, 5])), slope)


def test_a_masked_mean_counts_only_what_is_included():
    values = floats([[1, 2, 6], [np.nan, 4, 8]])
    assert_close(losses.masked_mean(values, bools([[1, 0, 1], [0, 0, 1]])), 5)
    assert_close(losses.masked_mean(values, bools([[1], [0]])), 3)
    assert_close(losses.masked_mean(floats([1, 2, 6]), None), 3)


def test_the_mean_of_nothing_is_zero_with_no_gradient():
    value, slope = jax.value_and_grad(losses.masked_mean)(floats([1, 2, 6]), bools([0, 0, 0]))
    assert_close(value, 0)
    assert_close(slope, [0, 0, 0])
