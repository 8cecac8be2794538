"""Every discrete rule learns the value that theory gives it, on a chain of three states."""

import pytest

import polyak
from checks.envs import Chain
from checks.reach import report
from checks.test_control import DISCRETE
from polyak.core.settings import describe

GAMMA, EPSILON = 0.9, 0.5
OPTIMAL = GAMMA**2
BEHAVIOUR = (GAMMA * (1 - EPSILON / 2)) ** 2  # moving on must be chosen twice more


@pytest.mark.parametrize("name", DISCRETE)
def test_chain(name):
    settings = {"hidden": (32,), "learning_rate": 3e-3, "decay_steps": 8_000, "target_period": 20}
    settings |= {"epsilon_start": EPSILON, "epsilon_end": EPSILON, "final_rate_fraction": 0.01}
    if name == "q-lambda":  # Peng's return is optimal only once the behaviour is greedy
        settings |= {"epsilon_end": 0.0, "epsilon_steps": 4_000, "buffer_size": 1_000}
    if name in ("sarsa", "monte-carlo"):  # the warm-up's rows come from another behaviour
        settings |= {"learning_starts": 50}
    if name in ("munchausen-dqn", "sac-discrete"):  # with no entropy, their values are optimal too
        settings |= {"alpha": 0, "munchausen_factor": 0, "tau": 1.0}
    if name == "rainbow":  # uncorrected n-step returns are partly those of the exploring policy
        settings |= {"n_step": 1}
    settings |= {"v_min": -0.2, "v_max": 1.2}
    known = describe(type(polyak.algorithm(name)))
    algorithm = polyak.algorithm(name, **{k: v for k, v in settings.items() if k in known})
    policy = polyak.train(algorithm, Chain, steps=8_000, gamma=GAMMA).policy
    expected = BEHAVIOUR if name in ("sarsa", "monte-carlo") else OPTIMAL
    report(f"{name} on Chain: Q = {policy.value(0, 1):.3f}, known {expected:.3f}")
    assert policy.value(0, 1) == pytest.approx(expected, abs=0.04)
    assert policy.value(0, 0) == pytest.approx(0, abs=0.04)
