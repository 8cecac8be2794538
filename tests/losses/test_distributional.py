import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from hypothesis import given
from hypothesis import strategies as st

from polyak import losses
from tests.losses.arrays import assert_close, bools, drawn, floats
from tests.losses.test_against_rlax import oracle

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

SUPPORT = floats([-2, 0, 2, 4])


def projected(values, chances):
    return losses.categorical_projection(
        values=floats(values), probabilities=floats(chances), support=SUPPORT
    )


def test_a_value_is_shared_between_its_neighbours_and_one_beyond_goes_to_the_edge():
    assert_close(projected([0.5, -7, 9], [0.4, 0.5, 0.1]), [0.5, 0.3, 0.1, 0.1])


def test_no_mass_is_lost_when_a_value_falls_on_an_atom():
    assert_close(projected([-2, 2, 4], [0.2, 0.3, 0.5]), [0.2, 0, 0.3, 0.5])


@given(st.lists(st.floats(-2, 4, width=32), min_size=3, max_size=3))
def test_the_projection_keeps_the_mass_and_the_mean(values):
    found = np.float64(projected(values, [0.2, 0.3, 0.5]))
    assert_close([found.sum(), found @ SUPPORT], [1, np.dot(values, [0.2, 0.3, 0.5])], atol=1e-5)


def test_the_projection_agrees_with_rlax():
    values, chances = 3 * drawn(0, 5, 7), jax.nn.softmax(drawn(1, 5, 7))
    theirs = oracle(jax.vmap(rlax.categorical_l2_project, (0, 0, None)), values, chances, SUPPORT)
    assert_close(projected(values, chances), theirs)


def test_a_quantile_weighs_samples_above_it_by_its_level():
    assert_close(losses.quantile_weights(floats([[1, -1], [1, -1]])), [[0.25, 0.75], [0.75, 0.25]])


def test_the_quantile_huber_loss_agrees_with_rlax():
    quantiles, samples = drawn(0, 5, 4), 2 * drawn(1, 5, 7)
    error = samples[:, None] - quantiles[..., None]
    ours = (losses.quantile_weights(error) * losses.huber(error, 1.0)).mean(-1).sum(-1)

    def theirs(own, target):
        return rlax.quantile_regression_loss(own, (jnp.arange(4) + 0.5) / 4, target, 1.0)

    assert_close(ours, oracle(jax.vmap(theirs), quantiles, samples))


def test_truncation_drops_the_largest_of_each_row():
    assert_close(
        losses.without_largest(floats([[3, 9, 1, 5], [0, -1, 7, 7]]), 2), [[1, 3], [-1, 0]]
    )


@pytest.mark.parametrize(
    ("alpha", "value"), [(0.0, np.log(3)), (1.0, np.log(4)), (0.5, np.log(10) / 2)]
)
def test_the_soft_maximum_is_over_legal_actions(alpha, value):
    assert_close(losses.soft_max_value(floats([0, np.log(3), 99]), alpha, bools([1, 1, 0])), value)


def test_the_softmax_policy_gives_an_illegal_action_no_chance_and_a_finite_log():
    p, log_p = losses.softmax_policy(floats([0, np.log(3), 99]), bools([1, 1, 0]))
    assert_close([p, log_p], [[0.25, 0.75, 0], np.log([0.25, 0.75, 1])])
