"""Each special rule does what it exists for, beside a baseline that does not."""

import statistics

import numpy as np

import polyak
from checks.envs import Chain, CountingTaxi, ScaledCatch, Switchboard
from checks.reach import SEEDS, reach, report


def test_an_ensemble_with_priors_explores_deep_sea():
    task = ("gymnax:DeepSea-bsuite", 0.98, 10_000 * 20)
    settings = {"env_kwargs": {"size": 20}, "hidden": (50, 50), "eval_episodes": 1, "episodes": 20}
    assert reach("bootstrapped-dqn", *task, **settings)[0] >= 0.98
    assert reach("double-dqn", *task, **settings, seeds=[0])[0] < 0.5


def test_popart_is_indifferent_to_the_scale_of_rewards():
    def result(name, scale, steps):
        arguments = {"env_kwargs": {"scale": scale}, "eval_every": 2_500}
        median, runs = reach(name, ScaledCatch, 0.9 * scale, steps, **arguments)
        return median / scale, runs[0].steps

    small, small_steps = result("popart", 1, 100_000)
    large, large_steps = result("popart", 10_000, 100_000)
    assert min(small, large) >= 0.9
    assert large_steps <= 1.5 * small_steps
    assert result("q-learning", 10_000, large_steps)[0] < 0.9


class UntilTheValueArrives(polyak.Callback):
    """Stops when the first state's value is within a tenth of the truth."""

    def __init__(self, truth):
        self.truth = truth

    def on_evaluation(self, run, evaluation):
        if abs(run.policy.value(0, 1) - self.truth) < 0.1 * self.truth and evaluation.mean > 0:
            run.stop()


def test_priorities_need_fewer_updates_when_rewards_are_rare():
    """Random play wins one episode in 512, so few rows in the buffer have anything to teach."""
    needed = {}
    for prioritized in (True, False):
        runs = polyak.train_seeds(
            polyak.DQN(hidden=(32,), batch_size=16, target_period=20, epsilon_end=1.0),
            Chain,
            env_kwargs={"length": 9},
            seeds=SEEDS,
            steps=40_000,
            learning_starts=8_000,
            prioritized=prioritized,
            eval_every=100,
            eval_episodes=1,
            callbacks=[UntilTheValueArrives(0.99**8)],
        )
        needed[prioritized] = [run.updates for run in runs]
    report(f"updates on a sparse chain: {needed[True]} with priorities, {needed[False]} without")
    assert statistics.median(needed[True]) < statistics.median(needed[False])


def test_masks_keep_taxi_legal():
    CountingTaxi.illegal = 0
    arguments = {"env_kwargs": {"show_mask": True}, "hidden": (64, 64)}
    median, runs = reach("double-dqn", CountingTaxi, 1.0, 150_000, **arguments)
    assert median > 0
    assert CountingTaxi.illegal == 0

    arguments["env_kwargs"] = {"show_mask": False}
    reach("double-dqn", CountingTaxi, 1.0, runs[0].steps, seeds=[0], **arguments)
    report(f"illegal actions on Taxi: 0 with masks, {CountingTaxi.illegal} without")
    assert CountingTaxi.illegal > 0


def test_branches_solve_22_switches_of_3_positions():
    """One output for each joint action would take 3²² of them, so the baseline is untrained."""
    assert reach("branching-dqn", Switchboard, 0.99, 50_000, eval_every=2_500)[0] >= 0.99
    assert reach("branching-dqn", Switchboard, 0.99, 2_500, seeds=[0], learning_rate=0)[0] < 0.5


def test_tandem_measures_a_passive_learner_without_disturbing_the_active():
    arguments = {"steps": 20_000, "eval_every": 5_000}
    tandem = polyak.train("tandem", "CartPole-v1", **arguments)
    alone = polyak.train("double-dqn", "CartPole-v1", **arguments).policy.tensors()
    np.testing.assert_equal({name: tandem.policy.tensors()[name] for name in alone}, alone)

    lines = [line for line in tandem.metrics if "eval/return" in line]
    names = ("step", "eval/return", "eval/passive_return", "eval/passive_gap", "train/disagreement")
    report(f"tandem on CartPole-v1, {names}: {[[round(x[n], 2) for n in names] for x in lines]}")
    for line in lines:
        assert line["eval/passive_gap"] == line["eval/return"] - line["eval/passive_return"]
        assert 0 < line["train/disagreement"] < 1
