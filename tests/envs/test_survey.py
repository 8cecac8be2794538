"""What `auto` sees in its first look at an environment."""

import signal
import time
import tracemalloc
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation, TransformReward

import polyak
from polyak.core.code import load_module
from polyak.session import choosing
from polyak.session.planning import new_plan
from polyak.training import signals, watchdog
from tests.fixtures.shared import ROOT
from tests.support.envs import Drift
from tests.support.goals import BitFlip
from tests.support.jax_envs import JaxLatch

Shop = load_module(str(ROOT / "benchmarks" / "problems.py")).Shop


class Fuse(gymnasium.Env):
    """A step pays `wage`, less a little. An action above 0.5 costs 10 and ends the episode."""

    observation_space = action_space = Box(-1, 1, (1,))

    def __init__(self, wage=-0.3):
        self.wage, self.actions = wage, []

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        self.actions.append(action[0])
        blows = bool(action[0] > 0.5)
        return action, -10.0 if blows else self.wage - 0.1 * abs(action[0]), blows, False, {}


class Scored(gymnasium.Env):
    """Episodes of 144 steps, whose rewards are a function of the time and the action."""

    observation_space, action_space = Box(0, 144, (1,)), Box(0, 10, (1,))

    def __init__(self, reward):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        reward = self.reward(self.time, float(action[0]))
        return np.float32([self.time]), reward, False, self.time == 144, {}


def planned(env, **settings):
    plan = new_plan("auto", env, {"steps": 1} | settings)
    plan.close()
    return plan


def survey_of(env, **settings):
    return planned(env, **settings).choice.survey


@pytest.mark.parametrize(("factor", "constant"), [(1, 0), (1e-3, 50)])
def test_it_finds_the_shops_small_orders_whatever_the_rewards_units(factor, constant):
    plan = planned(lambda: TransformReward(Shop(), lambda reward: factor * reward + constant))
    found = plan.choice.survey
    assert (found.time_limit, found.terminates, found.is_sparse) == (30, False, False)
    assert (plan.algorithm.action_low, plan.algorithm.action_high) == ((0,), (3_000 / 32,))


def test_actions_stay_whole_where_doing_little_is_merely_safe():
    assert survey_of(partial(Fuse, 1.0)).useful_actions is None
    assert survey_of("Pendulum-v1").useful_actions is None


def test_actions_stay_whole_where_large_ones_are_needed_later_in_an_episode():
    def heating(later):
        return Scored(lambda time, power: -((power - (0.3 if time < 48 else later)) ** 2))

    assert survey_of(heating(0.3)).useful_actions == ([0], [1.25])
    assert survey_of(heating(7)).useful_actions is None


def test_a_reward_is_not_sparse_merely_because_doing_nothing_earns_nothing():
    assert not survey_of(Scored(lambda time, sold: sold * np.sin(time))).is_sparse


def test_quitting_is_cheap_only_if_a_short_life_costs_as_much():
    found = [survey_of(partial(Fuse, wage)) for wage in (-0.3, -0.01, 1.0)]
    assert [x.is_quitting_cheap for x in found] == [True, False, False]
    assert all(x.has_crashes for x in found)
    assert not survey_of("CartPole-v1").has_crashes


def test_a_reward_that_only_charges_for_actions_is_sparse_and_one_for_staying_alive_is_not():
    assert survey_of("MountainCarContinuous-v0").is_sparse
    assert not survey_of("CartPole-v1").is_sparse


def test_hindsight_is_chosen_only_where_it_is_allowed_and_its_rewards_are_the_tasks():
    assert planned(BitFlip).algorithm.hindsight == "future"
    assert planned(BitFlip, previous_action=True).algorithm.hindsight is None
    assert planned(lambda: TransformReward(BitFlip(), lambda x: 2 * x)).algorithm.hindsight is None


@pytest.mark.parametrize("name", ["warm_up", "action"])
def test_it_keeps_to_the_range_that_was_given_and_shrinks_with_the_warm_up(name):
    env, limits = Fuse(), {f"{name}_low": 0.1, f"{name}_high": 0.2}
    assert survey_of(env, **limits, learning_starts=800).steps == 200
    assert survey_of(env, **limits).steps == 1_250
    assert len(env.actions) == 1_450 and min(env.actions) >= 0.1 and max(env.actions) <= 0.2
    with pytest.raises(polyak.SettingsError, match=f"{name}_high"):
        survey_of(env, **{f"{name}_high": 2})


def test_an_environment_that_hangs_in_the_look_is_abandoned(monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(choosing, "_LATE_SECONDS", 0)
    with pytest.raises(polyak.EnvError, match="did not answer"), pytest.warns(match="abandoned"):
        survey_of(Scored(lambda *_: time.sleep(20)), max_seconds=0.1)


def test_sigterm_in_the_look_closes_the_environment(monkeypatch):
    monkeypatch.setattr(signals.StopSignals, "ever_received", False)
    events = []

    def signalling(*_):
        assert callable(signal.getsignal(signal.SIGTERM))
        signal.raise_signal(signal.SIGTERM)
        return events.append("step") or 0.0

    monkeypatch.setattr(Scored, "close", lambda _: events.append("close"))
    with pytest.raises(SystemExit):
        survey_of(partial(Scored, signalling))
    assert events[events.index("step") :][:2] == ["step", "close"]


def test_it_holds_little_more_than_two_copies_of_the_images_that_it_sees():
    env, space = Scored(lambda *_: 0.0), Box(0, 255, (100, 100, 3), np.uint8, seed=0)
    images = iter([space.sample() for _ in range(210)])
    env = TransformObservation(env, lambda _: next(images), space)
    tracemalloc.start()
    survey_of(env, learning_starts=800)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 200 * 30_000


def test_a_device_is_not_looked_at():
    env = Fuse()
    assert survey_of(env, hardware=True) is None and not env.actions


def test_a_faint_board_with_no_reward_gets_standardised_pixels_and_a_bonus_for_novelty():
    def board(brightest):
        env = TransformReward(Drift(), lambda _: 0.0)
        space = Box(0, 255, (7, 7, 3), np.uint8)
        return TransformObservation(env, lambda x: space.low + brightest * (x[0] > 0), space)

    faint, bright = (planned(partial(board, np.uint8(x))).algorithm for x in (9, 255))
    assert (faint.normalize_pixels, bright.normalize_pixels) == (True, False)
    assert faint.novelty_bonus > planned(Drift).algorithm.novelty_bonus == 0


def test_every_seed_sees_the_same():
    assert survey_of(Drift, seed=1) == survey_of(Drift, seed=2)


@pytest.mark.long
def test_a_jax_environment_is_looked_at_too():
    found = survey_of(JaxLatch)
    assert (found.time_limit, found.terminates, set(found.returns)) == (2, False, {1.0})


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::polyak.PolyakWarning")
def test_a_run_prints_what_was_seen_and_keeps_it_through_a_resume(tmp_path, capsys):
    polyak.train("auto", Shop, steps=40, out=tmp_path, progress=True, eval_every=0)
    assert "- Small actions beat doing nothing" in capsys.readouterr().err
    policy = polyak.resume(tmp_path, env=Shop, steps=80).policy
    assert '"time_limit": 30' in (tmp_path / "run.json").read_text()
    orders = policy.act(np.random.default_rng(0).uniform(0, 1e6, (50, 3)))
    assert orders.min() >= 0 and orders.max() <= 94
