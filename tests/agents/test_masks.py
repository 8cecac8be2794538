import numpy as np
import pytest

from tests.agents import reference
from tests.agents.harness import ACTIONS, HEADS, ROWS, Learner, assert_near
from tests.agents.reference import at, best, q_loss, q_target, q_values


def without_the_best(w, obs):
    return np.arange(ACTIONS) != best(q_values(w, obs))[:, None]


def masked(name, selector="online", **settings):
    """At s', the selector's favourite is illegal, and terminal row 1 has no legal action."""
    learner = Learner(name, **settings)
    next_mask = without_the_best(learner.weights(f"q/{selector}"), learner.batch.next_obs)
    next_mask[1] = False
    mask = np.arange(ACTIONS) != (learner.batch.action[:, None] + 1) % ACTIONS
    return learner.given(mask=mask, next_mask=next_mask)


@pytest.mark.parametrize(("name", "selector"), [("dqn", "target"), ("double-dqn", "online")])
def test_masks_restrict_the_targets_choice_and_leave_duelling_values_alone(name, selector):
    step = masked(name, selector, dueling=True).update()
    y = q_target(step.batch, step.old(f"q/{selector}"), step.old("q/target"))
    step.assert_descends("q", q_loss(step.batch, y), "critic")


def test_the_behaviour_policys_value_is_over_legal_actions():
    step = masked("monte-carlo").update()  # at step 0, where ε = 1
    batch = step.batch
    value = (batch.next_mask * q_values(step.old("q/target"), batch.next_obs)).sum(-1) / 2
    step.assert_descends("q", q_loss(batch, batch.reward + batch.discount * value), "critic")


def test_soft_entropies_are_over_legal_actions():
    step = masked("soft-dqn", alpha=0.4).update()
    batch, online, target = step.batch, step.old("q/online"), step.old("q/target")

    def entropy(w, obs, legal):
        legal = legal | ~legal.any(-1, keepdims=True)
        return reference.entropy(reference.softmax(q_values(w, obs), legal))

    y = q_target(batch, online, target)
    y += batch.discount * 0.4 * entropy(target, batch.next_obs, batch.next_mask)
    assert_near(step.errors[:, 0], y - at(q_values(online, batch.obs), batch.action))
    step.assert_reports(entropy=entropy(online, batch.obs, batch.mask).mean())


@pytest.mark.parametrize(
    "name",
    ["sarsa", "soft-dqn", "bootstrapped-dqn", "popart", "tandem", "c51", "qr-dqn", "sac-discrete"],
)
def test_a_terminal_state_may_have_no_legal_action(name):
    learner = Learner(name).given(
        discount=np.zeros(ROWS),
        mask=np.ones((ROWS, ACTIONS), bool),
        next_mask=np.zeros((ROWS, ACTIONS), bool),
    )
    step = learner.update()
    assert all(np.isfinite(x).all() for x in [*step.after.values(), *step.metrics.values()])
    owners = step.batch.extras.get("heads", np.ones((ROWS, 1))).sum(-1)
    step.assert_reports(target=np.average(step.batch.reward, weights=owners))


def test_the_greedy_choice_is_the_best_legal_action():
    learner = Learner("dqn")
    w, obs = learner.weights("q/online"), learner.batch.obs
    legal = without_the_best(w, obs)
    assert_near(learner.act(obs, legal), best(q_values(w, obs), legal))


@pytest.mark.parametrize("name", ["dqn", "soft-dqn", "tandem", "munchausen-dqn"])
def test_exploration_tries_all_legal_actions_and_no_other(name):
    learner = Learner(name)
    obs = np.tile(learner.batch.obs[0], (4000, 1))
    legal = without_the_best(learner.weights("q/online"), obs)
    action, _ = learner.explore(obs, legal)
    assert set(action) == set(np.flatnonzero(legal[0]))


def test_heads_vote_and_explore_among_legal_actions():
    learner = Learner("bootstrapped-dqn")
    obs = learner.batch.obs
    legal = np.arange(ACTIONS) != learner.act(obs)[:, None]
    assert at(legal, learner.act(obs, legal)).all()
    for head in range(HEADS):
        assert at(legal, learner.explore(obs, legal, np.full(ROWS, head))[0]).all()
