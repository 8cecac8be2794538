import numpy as np
import pytest

from tests.agents.harness import ROWS, TIME, Learner, assert_near
from tests.agents.reference import at, best, q_values


def eventful(**settings):
    """Row 0 terminates at step 2, row 1 meets a time limit at step 3, row 2 runs out of data."""
    learner = Learner("q-lambda", trace_decay=0.6, **settings)
    discount, continues, valid = (
        np.full((ROWS, TIME), 0.9),
        learner.batch.continues,
        learner.batch.valid,
    )
    discount[0, 2] = 0
    continues[0, 2] = continues[1, 3] = continues[2, 3:] = valid[2, 4:] = False
    return learner.given(discount=discount)


def pengs_returns(batch, value):
    returns = np.zeros((ROWS, TIME))
    for row in range(ROWS):
        for t in reversed(range(TIME)):
            ahead = value[row, t]
            if batch.continues[row, t]:
                ahead = 0.4 * value[row, t] + 0.6 * returns[row, t + 1]
            returns[row, t] = batch.reward[row, t] + batch.discount[row, t] * ahead
    return returns


@pytest.mark.parametrize(
    ("settings", "selector", "evaluator"),
    [
        pytest.param({}, "target", "target", id="replayed"),
        pytest.param({"double": True}, "online", "target", id="double"),
        pytest.param({"online": True}, "online", "online", id="online"),
    ],
)
def test_the_trace_stops_at_episode_ends_and_padding_does_not_count(settings, selector, evaluator):
    step = eventful(**settings).update()
    batch = step.batch
    chosen = best(q_values(step.old(f"q/{selector}"), batch.next_obs))
    y = pengs_returns(batch, at(q_values(step.old(f"q/{evaluator}"), batch.next_obs), chosen))

    def errors(w):
        return batch.valid * (y - at(q_values(w, batch.obs), batch.action))

    def loss(w):
        return (batch.weight * errors(w) ** 2 / 2).sum() / batch.valid.sum()

    step.assert_descends("q", loss, "critic")
    assert_near(step.errors[..., 0], errors(step.old("q/online")))


def test_padding_does_not_count_in_the_metrics():
    one, other = eventful(), eventful()
    for field in (other.batch.obs, other.batch.next_obs, other.batch.reward):
        field[2, 4:] = 50
    other.update().assert_reports(**one.update().metrics)


def test_a_batch_of_padding_alone_changes_nothing():
    step = eventful().given(valid=np.zeros((ROWS, TIME), bool)).update()
    step.assert_reports(critic_loss=0, critic_grad_norm=0)
    assert not step.moved("q/online")
