"""The discrete rules that are paid for entropy: Munchausen DQN and discrete SAC."""

import numpy as np
import pytest

from tests.agents.harness import ACTIONS, RATE, ROWS, Learner, assert_near
from tests.agents.reference import at, entropy, head_values, q_loss, q_values, softmax


def masked(name, **settings):
    """One action is illegal in each state, and two in row 0."""
    learner = Learner(name, **settings)
    mask = np.arange(ACTIONS) != (learner.batch.action[:, None] + 1) % ACTIONS
    mask[0] = np.arange(ACTIONS) == learner.batch.action[0]
    return learner.given(mask=mask, next_mask=mask[::-1].copy())


@pytest.mark.parametrize("clip", [9.0, 0.05])
def test_munchausen_adds_its_clipped_log_policy_to_a_soft_target(clip):
    step = masked("munchausen-dqn", alpha=0.4, munchausen_clip=clip).update()
    batch, w = step.batch, step.old("q/target")
    here = softmax(q_values(w, batch.obs) / 0.4, batch.mask)
    there = softmax(q_values(w, batch.next_obs) / 0.4, batch.next_mask)
    bonus = 0.4 * np.log(at(here, batch.action))
    assert (bonus < -clip).any() == (clip < 1)
    value = (there * q_values(w, batch.next_obs)).sum(-1) + 0.4 * entropy(there)  # equation 2
    y = batch.reward + 0.9 * np.maximum(bonus, -clip) + batch.discount * value
    step.assert_descends("q", q_loss(batch, y), "critic")


def soft_value(actor, critics, obs, legal):
    policy = softmax(q_values(actor, obs), legal)
    return (policy * head_values(critics, obs, 2).min(0)).sum(-1) + 0.6 * entropy(policy)


def test_discrete_sac_sums_over_the_legal_actions():
    step = masked("sac-discrete", initial_alpha=0.6).update()
    batch, actor = step.batch, step.old("actor/online")
    value = soft_value(actor, step.old("q/target"), batch.next_obs, batch.next_mask)
    y = batch.reward + batch.discount * value

    def critic_loss(w):
        taken = head_values(w, batch.obs, 2)[:, np.arange(ROWS), batch.action]
        return (batch.weight * (y - taken) ** 2 / 2).mean()

    step.assert_descends("q", critic_loss, "critic")
    step.assert_descends(
        "actor", lambda w: -soft_value(w, step.new("q/online"), batch.obs, batch.mask).mean()
    )
    step.assert_follows("q", 0.01)


def test_the_entropy_target_is_a_share_of_what_the_legal_actions_allow():
    step = masked("sac-discrete", initial_alpha=0.6, target_entropy_fraction=0.7).update()
    held = entropy(softmax(q_values(step.old("actor/online"), step.batch.obs), step.batch.mask))
    slope = (held - 0.7 * np.log([1, 2, 2, 2, 2])).mean()
    step.assert_reports(alpha_grad_norm=abs(slope), entropy=held.mean())
    assert_near(step.after["log_alpha/online"], np.log(0.6) - RATE * np.sign(slope))  # by Adam
