"""Cases for every algorithm, of which one continuous and one discrete are quick."""

import pytest

from polyak.algorithms import REGISTRY
from tests.support.runs import has, is_continuous, tiny


def every_algorithm(*quick, where=lambda name: True):
    return [
        pytest.param(name, marks=() if name in quick else pytest.mark.long)
        for name in REGISTRY
        if where(name)
    ]


def eager(name, steps, **settings):
    """It learns the values of a tiny environment within `steps`, with no bonus for entropy."""
    wanted = {
        "hidden": (16,),
        "batch_size": 16,
        "learning_rate": 0.01,
        "decay_steps": steps,
        "final_rate_fraction": 0,  # or the last steps of Adam leave their jitter in the values
        "alpha": 0,
        "conservatism": 0,  # it shifts the values on purpose
        "epsilon_start": 1.0,
        "epsilon_end": 1.0,
        "v_min": -3,
        "v_max": 22,
    }
    if is_continuous(name):  # a critic is right only near actions that it has seen
        wanted |= {"buffer_size": steps, "learning_starts": steps // 5, "actor_learning_rate": 1e-3}
    if name == "xqc":  # a few units under a head of length 1 cannot give outputs that are so exact
        wanted["unit_weights"] = "hidden"
    wanted |= settings
    if getattr(tiny(name), "tau", 1) < 1:
        wanted["tau"] = 0.1
    else:
        wanted["target_period"] = 10
    return tiny(name, **{key: value for key, value in wanted.items() if has(name, key)})
