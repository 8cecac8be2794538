"""An estimate from logs has the true return in its interval, or is refused with the reason."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import polyak
from polyak.api import estimating
from polyak.datasets.spans import Outline, Spans
from polyak.estimation.unit_vectors import UnitVectors
from tests.fixtures.shared import command
from tests.support.envs import Count, Drift
from tests.support.logs import Tank, logged
from tests.support.runs import tiny


class Ladder(gymnasium.Env):
    """Action 1 climbs a rung, four times in five, and otherwise falls. Rung 3 pays 1.

    Action 0 gives up, and action 2 is a short cut that a careful logger never takes.
    """

    observation_space, action_space = Discrete(4), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        climbs = action == 2 or (action == 1 and self.np_random.random() < 0.8)
        self.rung += int(climbs)
        return self.rung, float(self.rung == 3), self.rung == 3 or not climbs, False, {}


class Cue(gymnasium.Env):
    """The first observation shows which action pays on the third step. The others show nothing."""

    observation_space, action_space = Box(-1, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.time += 1
        return (
            np.float32([0]),
            float(self.time == 3 and action == self.cue),
            self.time == 3,
            False,
            {},
        )


class Gated(gymnasium.Env):
    """One of two actions is illegal at random. A step pays the action's number."""

    observation_space = Dict(action_mask=Box(0, 1, (3,), np.int8))
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._shown(), {}

    def step(self, action):
        self.time += 1
        return self._shown(), float(action), False, self.time == 4, {}

    def _shown(self):
        return {"action_mask": np.int8([1, *np.eye(2)[self.np_random.integers(2)]])}


def drawing(chances, seed=0):
    random = np.random.default_rng(seed)
    return lambda obs: np.searchsorted(np.cumsum(chances), random.random())


def rule(gain, noise=0.0):
    random = np.random.default_rng(0)
    return lambda obs: (noise * random.normal() - gain * obs).clip(-1, 1).astype(np.float32)


def tank_return(gain):
    """By playing many episodes side by side."""
    random, total = np.random.default_rng(0), 0.0
    level = random.uniform(-1, 1, 20_000)
    for _ in range(50):
        level = level + 0.2 * (-gain * level).clip(-1, 1) + random.normal(0, 0.02, len(level))
        total -= abs(level).mean()
    return total


def assert_holds(result, true, *, within):
    low, high = result.interval
    assert true - within <= low <= true <= high <= true + within, result


@pytest.fixture(autouse=True)
def fewer_plays(monkeypatch):
    monkeypatch.setattr(estimating, "STEPS", 5_000)


@pytest.fixture(scope="module")
def ladder():
    return logged(Ladder(), drawing([0.3, 0.7]), 400)


@pytest.fixture(scope="module")
def exact():
    return logged(Tank(), rule(1), 8)


@pytest.mark.parametrize("gamma", [1.0, 0.5])
def test_a_policy_that_random_logs_cover_gets_its_known_value(ladder, gamma):
    result = polyak.estimate(lambda obs: 1, ladder, gamma=gamma)
    assert_holds(result, 0.8**3 * gamma**2, within=0.2 * gamma**2)
    assert result.logged == pytest.approx(0.56**3 * gamma**2, rel=0.25)
    assert (result.coverage, result.caveats) == (1, ())


def test_an_action_that_was_never_logged_is_refused(ladder):
    with pytest.raises(polyak.CoverageError, match="Only 0% of its steps") as caught:
        polyak.estimate(lambda obs: 2, ladder)
    assert caught.value.coverage == 0


def test_one_unknown_step_puts_the_rest_in_doubt_but_no_return_leaves_its_bounds(ladder):
    result = polyak.estimate(lambda rung: 2 if rung == 2 else 1, ladder)
    assert 0 <= result.interval[0] < 0.3
    assert 0.8**2 < result.interval[1] <= 1
    assert "acts unlike the logs" in result.caveats[0]


def test_a_rule_replays_its_own_logs_up_to_their_time_limit(exact):
    result = polyak.estimate(rule(1), exact)
    assert result.mean == pytest.approx(result.logged, rel=0.1)
    assert_holds(result, tank_return(1), within=2)
    assert (result.coverage, result.gain) == (1, pytest.approx((0, 0), abs=1e-6))


@pytest.mark.long
def test_a_rule_says_nothing_of_other_actions(exact):
    with pytest.raises(polyak.CoverageError):
        polyak.estimate(rule(0), logged(Tank(), rule(1), 60))
    low, high = polyak.estimate(rule(0.8), exact).interval
    assert low < tank_return(0.8) < high


@pytest.mark.long
@pytest.mark.parametrize(("factor", "constant"), [(1, 0), (1e-4, 10)])
def test_noisy_logs_show_that_another_rule_is_better_in_any_units(factor, constant):
    data = logged(Tank(factor, constant), rule(1, noise=0.3), 40)
    result = polyak.estimate(rule(3), data)
    assert_holds(result, factor * (50 * constant + tank_return(3)), within=factor)
    assert 0 < result.gain[0] < result.mean - result.logged < result.gain[1]


@pytest.mark.long
def test_a_lag_that_no_observation_shows_is_taken_into_account():
    class Sluggish(Tank):
        def reset(self, *, seed=None, options=None):
            self.flow = 0.0
            return super().reset(seed=seed)

        def step(self, action):
            self.flow += 0.3 * (action - self.flow)
            return super().step(self.flow)

    result = polyak.estimate(rule(1.5), logged(Sluggish(), rule(0.3, noise=0.4), 100))
    true = polyak.evaluate(rule(1.5), Sluggish, episodes=300).mean
    assert_holds(result, true, within=2.5)


@pytest.mark.long
def test_a_bias_that_differs_by_episode_stays_with_each_play():
    class Biased(Tank):
        def reset(self, *, seed=None, options=None):
            first = super().reset(seed=seed)
            self.bias = self.np_random.normal(0, 0.3)
            return first

        def step(self, action):
            return super().step(action + self.bias)

    result = polyak.estimate(rule(0.5), logged(Biased(), rule(1, noise=0.3), 100))
    true = polyak.evaluate(rule(0.5), Biased, episodes=1_000).mean
    assert_holds(result, true, within=8)
    assert result.gain[1] < 0


def test_columns_that_make_a_unit_vector_are_found_and_no_others():
    random = np.random.default_rng(0)
    angle, turn = random.uniform(-3, 3, (200, 1)), random.normal(size=(200, 4))
    turn /= np.linalg.norm(turn, axis=-1, keepdims=True)
    flags, still = np.eye(2)[random.integers(2, size=200)], random.normal([0, 1], 1e-3, (200, 2))
    columns = np.hstack([np.cos(angle), angle / 3, np.sin(angle), turn, flags, still]).round(3)
    vectors = UnitVectors(columns)
    assert vectors.groups == [[0, 2], [3, 4, 5, 6]]
    expected = columns * [1, 2, 1, 1, 1, 1, 1, 2, 2, 2, 2]
    np.testing.assert_allclose(vectors.restored(2 * columns), expected, atol=2e-3)


@pytest.mark.long
def test_a_play_does_not_drift_off_the_circle_of_an_angle(monkeypatch):
    def swing_up(obs):
        cos, sin, speed = obs
        lack = 1 - cos - speed**2 / 30
        torque = -10 * np.arctan2(sin, cos) - 2 * speed if cos > 0.85 else 8 * lack * speed + 0.01
        return np.float32([torque]).clip(-2, 2)

    monkeypatch.setattr(estimating, "STEPS", 50_000)
    env, random = gymnasium.make("Pendulum-v1"), np.random.default_rng(2)
    data = logged(env, lambda obs: np.float32(random.uniform(-2, 2, 1)), 100, 2)
    true = polyak.evaluate(swing_up, "Pendulum-v1", episodes=100).mean
    for seed in range(3):  # each draws other features for the regression
        assert_holds(polyak.estimate(swing_up, data, seed=seed), true, within=120)


@pytest.mark.long
def test_where_outcomes_are_too_rough_only_the_logger_is_estimated():
    class Rugged(Tank):
        def step(self, action):
            reward = np.sin(400 * self.level)
            obs, _, *rest = super().step(action)
            return obs, reward, *rest

    data = logged(Rugged(), rule(1), 100)
    assert polyak.estimate(rule(1), data).gain == pytest.approx((0, 0), abs=1e-6)
    with pytest.raises(polyak.CoverageError, match="too rough"):
        polyak.estimate(rule(1.2), data)


@pytest.mark.long
def test_the_intervals_for_a_random_logger_and_for_another_policy_hold_nine_times_in_ten():
    hits = []
    for seed in range(30):
        data = logged(Ladder(), drawing([0.3, 0.7], seed), 100, seed)
        for policy, true in ((drawing([0.3, 0.7], 99), 0.56**3), (lambda obs: 1, 0.8**3)):
            low, high = polyak.estimate(policy, data, seed=seed).interval
            hits.append(low <= true <= high)
    assert np.mean(hits) >= 0.9


def test_a_termination_at_a_fixed_step_comes_there_though_no_observation_shows_it():
    data = logged(Cue(), drawing([0.5, 0.5]), 200)
    assert_holds(polyak.estimate(lambda obs: 0, data), 0.5, within=0.25)


@pytest.mark.long
@pytest.mark.parametrize("past", [{"frame_stack": 3}, {"memory": "gru", "context": 3}])
def test_a_policy_is_credited_with_what_it_remembers(past):
    algorithm = tiny("dqn", hidden=(16,), batch_size=32, buffer_size=2_000, learning_rate=0.01)
    policy = polyak.train(algorithm, Cue, steps=1_500, target_period=20, **past).policy
    assert polyak.evaluate(policy, Cue).mean == 1
    assert polyak.estimate(policy, logged(Cue(), drawing([0.5, 0.5]), 200)).mean == 1


def test_masks_come_with_the_logged_steps():
    random = np.random.default_rng(0)
    data = logged(Gated(), lambda obs: random.choice(np.flatnonzero(obs["action_mask"])), 100)
    assert_holds(polyak.estimate("random", data), 4 * 0.75, within=0.8)


def test_a_policy_that_outlives_logs_with_no_time_limit_is_refused():
    class Waiting(Ladder):
        def step(self, action):
            return 0, 1.0, action == 0, False, {}

    with pytest.raises(polyak.CoverageError, match="longer than any logged episode"):
        polyak.estimate(lambda obs: 1, logged(Waiting(), drawing([0.5, 0.5]), 30))


def test_a_step_that_was_logged_once_does_not_repeat_itself_for_ever():
    class Sticky(Ladder):
        """Half the steps stay where they are, and the others end the episode with a prize."""

        observation_space = Discrete(300)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.state = int(self.np_random.integers(300))
            return self.state, {}

        def step(self, action):
            ends = self.np_random.random() < 0.5
            return 0 if ends else self.state, float(ends), ends, False, {}

    result = polyak.estimate(lambda obs: 0, logged(Sticky(), drawing([0.7, 0.3]), 1_000))
    assert result.mean > 0.98


def test_episodes_that_were_watched_for_different_times_give_a_policy_no_more_time(monkeypatch):
    class Customer(Ladder):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.left = self.np_random.choice([2, 20])
            return 0, {}

        def step(self, action):
            self.left -= 1
            leaves = self.np_random.random() < 0.2
            return 0, 1.0, leaves, self.left == 0 and not leaves, {}

    monkeypatch.setattr(estimating, "STEPS", 30_000)
    result = polyak.estimate(lambda obs: 0, logged(Customer(), lambda obs: 0, 2_000))
    assert_holds(result, (1.8 + 5 * (1 - 0.8**20)) / 2, within=0.6)
    assert result.gain[0] < 0 < result.gain[1]


def test_a_risk_that_a_few_lucky_steps_hide_is_allowed_for():
    lucky = np.arange(100) < 10
    data = one_step(np.zeros((100, 1)), lucky, np.where(lucky, 1, np.arange(100) % 2))
    result = polyak.estimate(lambda obs: 1, data)
    assert result.interval == pytest.approx((1 - 3 / 10, 1))
    assert "too rare to have shown" in result.caveats[0]


def one_step(obs, action, reward):
    return polyak.Dataset.from_arrays(
        obs=obs,
        action=action.astype(int),
        reward=reward,
        next_obs=obs,
        terminated=np.ones(len(obs)),
        observation_space=Box(-np.inf, np.inf, obs.shape[1:]),
        action_space=Discrete(2),
    )


def test_a_reward_with_a_jump_is_followed_where_there_is_no_time_for_errors_to_add_up():
    random = np.random.default_rng(0)
    obs, action = random.normal(size=(1_000, 2)), random.integers(2, size=1_000)
    result = polyak.estimate(
        lambda obs: int(obs[0] > 0), one_step(obs, action, 1.0 * (action == (obs[:, 0] > 0)))
    )
    assert_holds(result, 1, within=0.2)


def test_an_action_that_was_mostly_logged_where_it_is_bad_is_not_called_bad_everywhere():
    random = np.random.default_rng(0)
    obs = random.normal(size=(2_000, 10))
    action = (obs[:, 0] < 0) ^ (random.random(2_000) < 0.05)
    reward = (action == (obs[:, 0] > 0)) + random.normal(0, 0.5, 2_000)
    assert_holds(polyak.estimate(lambda obs: 1, one_step(obs, action, reward)), 0.5, within=1.5)


def test_a_function_gets_whole_numbers_where_the_logs_have_only_those():
    class Stock(Tank):
        observation_space = Box(-np.inf, np.inf, (2,))

        def reset(self, *, seed=None, options=None):
            return np.float32([0, *super().reset(seed=seed)[0]]), {}

        def step(self, action):
            obs, *rest = super().step(action)
            return np.float32([self.np_random.poisson(2), *obs]), *rest

    def recording(obs):
        seen.add(obs[0])
        return rule(1)(obs[1:])

    seen, noisy = set(), rule(1, noise=0.3)
    polyak.estimate(recording, logged(Stock(), lambda obs: noisy(obs[1:]), 10))
    assert seen <= set(range(30))


@pytest.mark.parametrize("kind", ["hysteresis", "integral", "derivative"])
def test_a_function_that_keeps_state_is_refused(exact, kind):
    kept = np.zeros(1, np.float32)

    def controller(obs):
        before = kept.copy()
        if kind == "hysteresis":
            kept[:] = np.where(abs(obs) > 0.03, np.sign(obs), kept)
        else:
            kept[:] = obs + (kind == "integral") * kept
        return np.clip(-obs - 0.01 * (obs - before if kind == "derivative" else kept), -1, 1)

    with pytest.raises(polyak.SettingsError, match="depends on its earlier calls"):
        polyak.estimate(controller, exact)


def test_one_episode_gives_all_that_a_return_could_be():
    result = polyak.estimate(lambda obs: 0, logged(Count(), lambda obs: 0, 1))
    assert (result.mean, result.interval) == (3, (1, 3))


@pytest.mark.long
def test_the_luck_that_a_policy_has_fitted_is_not_taken_for_skill():
    random = np.random.default_rng(0)
    obs, action = random.integers(100, size=1_000), random.integers(8, size=1_000)
    data = polyak.Dataset.from_arrays(
        obs=obs,
        action=action,
        reward=random.integers(2, size=1_000),
        next_obs=obs,
        terminated=np.ones(1_000),
        observation_space=Discrete(100),
        action_space=Discrete(8),
    )
    policy = polyak.train("dqn", data, steps=1_500, learning_rate=0.003).policy
    result = polyak.estimate(policy, data)
    assert result.interval[0] < 0.5 < 0.8 < result.mean
    assert "learnt from these episodes" in result.caveats[-1]


@pytest.mark.parametrize("lengths", [[3] * 50, [40], [7, 1, 9], [2]])
def test_every_step_is_either_held_out_or_learnt_from(lengths):
    stops = np.cumsum(lengths)
    outline = Outline(np.zeros(stops[-1]), Spans.between(stops), np.zeros(len(stops), bool))
    learnt, held = outline.split(0.2)
    assert sorted([*learnt.rows(), *held.rows()]) == list(range(stops[-1]))
    assert 0 < len(held.rows()) <= max(0.25 * stops[-1], 1)


def drifting():
    return logged(Drift(), drawing([0.3, 0.3, 0.4]), 30)


@pytest.mark.long
def test_the_command_prints_what_the_function_gives(tmp_path):
    policy = polyak.train(tiny("dqn"), Drift, steps=20, out=tmp_path, eval_every=0).policy
    words = ["estimate", tmp_path, "dataset:tests.datasets.test_estimates:drifting", "--gamma=0.9"]
    expected = polyak.estimate(policy, drifting(), gamma=0.9)
    found = json.loads(command(*words, "--json").out)
    assert (found["mean"], tuple(found["interval"])) == (expected.mean, expected.interval)
    assert command(*words).out.startswith(f"Estimated return {expected.mean:.4g} (95% interval")
    with pytest.raises(polyak.EnvError, match="does not fit"):
        polyak.estimate(policy, logged(Tank(), rule(1), 1))
