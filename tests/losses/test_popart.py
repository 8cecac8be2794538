import numpy as np
import pytest

from polyak import losses
from tests.losses.arrays import assert_close, bools, drawn, floats

START = losses.Moments(*floats([0, 1, 1]))


def moved(moments, targets, step, mask=None, bounds=(1e-4, 1e9)):
    low, high = bounds
    return losses.update_moments(
        moments, floats(targets), step=step, min_scale=low, max_scale=high, mask=mask
    )


def test_the_moments_move_by_the_step_towards_the_batchs():
    first = moved(START, [2, 4, 6], 0.25)
    second_moment = 0.75 + 0.25 * 56 / 3
    assert_close([first.mean, first.scale], [1, np.sqrt(second_moment - 1)])
    again = moved(first, [3, 3, 3], 0.5)
    assert_close([again.mean, again.scale], [2, np.sqrt((second_moment + 9) / 2 - 4)])


def test_masked_targets_do_not_count():
    assert_close(moved(START, [2, 1e9, 6], 1.0, bools([1, 0, 1])), moved(START, [2, 6], 1.0))


def test_with_no_target_the_moments_stay():
    before = moved(START, [2, 4, 6], 0.25)
    assert_close(moved(before, [7, 8, 9], 0.5, bools([0, 0, 0])), before)


@pytest.mark.parametrize(("targets", "scale"), [([5, 5, 5], 0.1), ([-99, 0, 99], 10)])
def test_the_scale_stays_within_its_bounds(targets, scale):
    assert_close(moved(START, targets, 1.0, bounds=(0.1, 10.0)).scale, scale)


def test_a_small_spread_about_a_large_mean_is_not_lost_to_rounding():
    moments = START
    for _ in range(60):
        moments = moved(moments, 1e5 + np.array([-3, 0, 3]), 0.5)
    assert_close([moments.mean, moments.scale], [1e5, np.sqrt(6)], rtol=1e-3)


def test_the_rescaled_layer_gives_the_same_values():
    old, new = moved(START, [2, 4, 6], 0.25), moved(START, [-9, 1, 2], 0.5)
    x, weight, bias = np.float64(drawn(0, 5, 4)), drawn(1, 4, 3), drawn(2, 3)

    def values(moments, weight, bias):
        return float(moments.scale) * (x @ np.array(weight) + np.array(bias)) + float(moments.mean)

    rescaled = losses.preserve_outputs(weight, bias, old=old, new=new)
    assert_close(values(new, *rescaled), values(old, weight, bias), atol=1e-5)
