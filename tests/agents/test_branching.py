import numpy as np
import pytest

from polyak.core.types import Spec
from tests.agents import reference
from tests.agents.harness import FEATURES, Learner, assert_near
from tests.agents.reference import at, best


def branches_of(w, obs, sizes):
    """Each branch's own Q(s, ·): its slice of the head, centred, plus the shared value."""
    value, head = reference.linear(w, "value", reference.torso(w, obs)), reference.mlp(w, obs)
    slices = [head[:, i * max(sizes) :][:, :size] for i, size in enumerate(sizes)]
    return [value + advantage - advantage.mean(-1, keepdims=True) for advantage in slices]


def with_tempting_padding(**settings):
    """Branches of 3 and 2 levels. The output for the level that does not exist is the largest."""
    bias = [0.1, -0.2, 0, 0.2, -0.1, 50]
    learner = Learner("branching-dqn", **settings)
    return learner.holding({"q/online/head/bias": bias, "q/target/head/bias": bias})


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(with_tempting_padding, id="unequal"),
        pytest.param(
            lambda: Learner("branching-dqn", Spec(FEATURES, "branching", 3, (3,) * 22)), id="22x3"
        ),
    ],
)
def test_each_branch_learns_its_own_double_q_target(make):
    learner = make()
    step, sizes = learner.update(compiled=True), learner.spec.branches
    batch = step.batch
    online, target = (
        branches_of(step.old(f"q/{n}"), batch.next_obs, sizes) for n in ("online", "target")
    )
    y = [
        batch.reward + batch.discount * at(t, best(o)) for o, t in zip(online, target, strict=True)
    ]

    def errors(w):
        q = branches_of(w, batch.obs, sizes)
        return np.array(y) - [
            branch[range(len(a)), a] for branch, a in zip(q, batch.action.T, strict=True)
        ]

    assert_near(step.errors, errors(step.old("q/online")).T)
    step.assert_descends("q", lambda w: (batch.weight * errors(w) ** 2 / 2).mean(), "critic")


def test_it_acts_on_each_branch_and_values_their_mean():
    learner = with_tempting_padding()
    obs, action = learner.batch.obs, learner.batch.action
    first, second = branches_of(learner.weights("q/online"), obs, (3, 2))
    assert_near(learner.act(obs), np.stack([best(first), best(second)], -1))
    assert_near(
        learner.value(obs, action), (at(first, action[:, 0]) + at(second, action[:, 1])) / 2
    )


def test_exploration_reaches_every_combination_of_levels_that_exist():
    learner = with_tempting_padding()
    action, _ = learner.explore(np.tile(learner.batch.obs[0], (4000, 1)))
    assert set(map(tuple, action.tolist())) == set(np.ndindex(3, 2))
