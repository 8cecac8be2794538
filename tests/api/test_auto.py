"""`auto` chooses from one table, says what it chose, and leaves an ordinary run behind."""

import contextlib
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.wrappers import TransformReward

import polyak
from polyak.algorithms import recipes
from polyak.algorithms.auto import decide
from polyak.core.settings import describe
from polyak.core.survey import Survey
from tests.agents.test_no_dead_setting import FLIP, OTHER
from tests.envs.scripted import interface
from tests.fixtures.shared import DRIFT, command, no_warnings
from tests.support.callbacks import Batches
from tests.support.envs import Drift
from tests.support.runs import assert_same_weights

SMALL = {"hidden": (8,), "learning_starts": 32, "batch_size": 4, "buffer_size": 96}


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        (Box(-1, 1, (1,)), polyak.SAC),
        (Discrete(3), polyak.DoubleDQN),
        (MultiDiscrete([2, 3]), polyak.BranchingDQN),
    ],
)
def test_each_kind_of_action_has_its_recipe_and_takes_overrides(actions, expected):
    given = polyak.algorithm(polyak.algorithm("auto", gamma="0.5", n_step=2), n_step=7)
    chosen = given.choose(interface(actions=actions).spec)
    assert (type(chosen), chosen.gamma, chosen.n_step, chosen.overlap) == (expected, 0.5, 7, True)


def chosen_for(actions, facts=None, **overrides):
    run = recipes.Situation(interface(actions=actions).spec, **facts or {})
    return decide(polyak.Auto(**overrides), run, 0)[0]


def seen(**found):
    return {"survey": Survey(steps=1_000, **found)}


BOX = Box(-1, 1, (3,))
SITUATIONS = [
    {},
    seen(time_limit=30, useful_actions=([-1] * 3, [-0.9] * 3)),
    seen(terminates=True, has_spikes=True),
    seen(terminates=True, is_quitting_cheap=True),
    seen(terminates=True, has_crashes=True),
    seen(is_sparse=True, has_goals=True),
    {"hardware": True},
    {"starts_trained": True},
    {"is_fed": True},
]


@pytest.mark.parametrize("facts", SITUATIONS, ids=range(len(SITUATIONS)))
@pytest.mark.parametrize("actions", [BOX, Discrete(3)], ids=["continuous", "discrete"])
def test_an_override_changes_that_value_alone_or_is_refused(actions, facts):
    usual, changed = chosen_for(actions, facts), 0
    for name in describe(type(usual)).keys() & OTHER.keys():
        value = not getattr(usual, name) if OTHER[name] is FLIP else OTHER[name]
        with contextlib.suppress(polyak.SettingsError):
            chosen, changed = chosen_for(actions, facts, **{name: value}), changed + 1
            meaningless = {"prioritized": {"recency": 1}, "network": {"unit_weights": None}}
            assert chosen == replace(usual, **{name: value} | meaningless.get(name, {}))
    assert changed > 25


@pytest.mark.parametrize(
    ("override", "remedy"),
    [({"huber_threshold": 1}, "critic_atoms=none"), ({"normalize_rewards": True}, "turn scale_by")],
)
def test_a_refusal_names_the_other_value_to_change(override, remedy):
    with pytest.raises(polyak.SettingsError, match=remedy):
        chosen_for(BOX, **override)


def test_no_challenger_changes_a_value_that_the_user_gave():
    facts = SITUATIONS[1]
    assert chosen_for(BOX, facts).challengers == ("longer", "settled", "wider", "fresh", "shorter")
    assert chosen_for(BOX, facts, gamma=0.9, action_high=0).challengers == ("settled", "fresh")


@pytest.mark.parametrize("fact", ["hardware", "starts_trained", "has_actors", "is_fed"])
def test_no_challenger_plays_where_that_is_unsafe_or_cannot_be_scored(fact):
    assert chosen_for(BOX, {fact: True}).challengers == ()


def test_the_choice_follows_what_was_seen_and_not_the_number_of_joints():
    assert chosen_for(Box(-1, 1, (1,))) == chosen_for(Box(-1, 1, (17,)))
    assert [chosen_for(BOX, seen(terminates=x)).num_critics for x in (False, True)] == [1, 2]
    assert [chosen_for(BOX, seen(has_rare_inputs=x)).name for x in (False, True)] == [
        "crossq",
        "sac",
    ]
    limits = (30, 200, 1_000, None)
    gammas = [chosen_for(BOX, seen(time_limit=limit)).gamma for limit in limits]
    assert gammas == [0.95, 0.975, 0.99, 0.99]


def test_the_warm_up_holds_its_actions_except_on_a_board():
    board = interface(Box(0, 255, (7, 7, 3), np.uint8), actions=Discrete(3))
    assert polyak.Auto().choose(board.spec).warm_up_hold == 1
    assert chosen_for(Discrete(3)).warm_up_hold > 1


@pytest.mark.long
def test_a_learner_gets_no_batch_normalisation_since_its_batches_may_be_small():
    env = Drift(True)
    learner = polyak.Learner("auto", env.observation_space, env.action_space, hidden=(8,))
    assert learner.policy.algorithm.name == "sac"


@pytest.mark.parametrize(("dtype", "frame_stack"), [(np.uint8, 1), (np.uint8, 4), (np.float32, 1)])
def test_large_observations_get_a_buffer_that_a_laptop_can_hold(dtype, frame_stack):
    found = interface(Box(0, 255, (96, 96, 3), dtype), frame_stack=frame_stack)
    rows = polyak.Auto().choose(found.spec, found.stored_bytes()).buffer_size
    assert 1.9e9 < rows * np.zeros((96, 96, 3), dtype).nbytes <= 2e9


def test_an_override_that_the_chosen_algorithm_lacks_is_refused():
    with pytest.raises(polyak.SettingsError, match="auto chose double-dqn, which has no setting"):
        polyak.train("auto", Drift, steps=9, initial_alpha=1)
    with pytest.raises(polyak.SettingsError, match="Did you mean 'gamma'"):
        polyak.Auto(gama=0.9)


@no_warnings
def test_a_run_prints_and_stores_the_choice_and_resumes_exactly_after_auto_has_changed(
    tmp_path, monkeypatch
):
    whole = polyak.train("auto", Drift, steps=160, **SMALL)
    flags = [f"--{name}={np.ravel(value)[0]}" for name, value in SMALL.items()]
    result = command(
        "train", "auto", DRIFT, "--steps", 88, "--out", tmp_path, "--eval-every=0", *flags
    )
    assert "auto chose double-dqn with" in result.err
    assert "batch_size=4" in result.err
    assert all(f"{task} " in result.out for task in ("environment", "learning", "compiling"))
    assert json.loads((tmp_path / "run.json").read_text())["algorithm"] == "double-dqn"

    monkeypatch.setitem(recipes.TABLE[0].values, "learning_rate", 0.5)
    resumed = polyak.resume(tmp_path, steps=160, env=Drift, algorithm="auto")
    assert_same_weights(resumed.policy, whole.policy)
    assert 0 < sum(resumed.time_spent.values()) < resumed.seconds


def test_the_scale_of_the_rewards_changes_only_the_scale_of_the_values():
    def paying(factor):
        return TransformReward(Drift(), lambda reward: factor * reward)

    usual, large = (polyak.train("auto", partial(paying, k), steps=160, **SMALL) for k in (1, 4096))
    obs = np.ones(4)
    assert large.policy.value(obs, 0) == pytest.approx(4096 * usual.policy.value(obs, 0), rel=1e-3)


@pytest.mark.long
def test_watching_an_overlapped_run_does_not_change_what_is_learnt():
    plain, watched = (
        polyak.train("auto", Drift, steps=160, callbacks=callbacks, **SMALL).policy.tensors()
        for callbacks in ([], [Batches()])
    )
    for name, tensor in plain.items():
        np.testing.assert_allclose(watched[name], tensor, atol=1e-4)
