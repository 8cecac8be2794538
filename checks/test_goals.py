"""Hindsight solves sparse goals, beside the same learner without it."""

import pytest

import polyak
from checks.reach import report
from tests.support.goals import BitFlip

STEPS, EPISODES = 30_000, 100
LEARNERS = {
    "fetch": ("FetchReach-v4", "sac", {"hidden": (64, 64), "normalize_observations": True}),
    "bits": (BitFlip, "double-dqn", {"hidden": (256,), "target_period": 100}),
}
SHARED = {"gamma": 0.95, "learning_rate": 1e-3, "eval_every": 2_000, "eval_episodes": 50}


class StopWhenFlawless(polyak.Callback):
    def on_evaluation(self, run, evaluation):
        print(f"  step {run.steps}: {evaluation.info['is_success']:.2f}", flush=True)
        if evaluation.info["is_success"] == 1:
            run.stop()


def success(task, hindsight):
    """Of the last policy, over fresh episodes."""
    env, name, settings = LEARNERS[task]
    settings = SHARED | settings | {"hindsight": hindsight, "callbacks": [StopWhenFlawless()]}
    run = polyak.train(name, env, steps=STEPS, **settings)
    rate = polyak.evaluate(run.policy, env, episodes=EPISODES).info["is_success"]
    report(f"{name} on {task}, hindsight={hindsight}: {rate:.0%} at step {run.steps}")
    return rate, run.steps


@pytest.mark.parametrize("task", LEARNERS)
def test_goals(task):
    (rate, steps), without = success(task, "future"), success(task, None)
    assert rate >= 0.95
    assert without[0] < 0.95 or without[1] > steps
