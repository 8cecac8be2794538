"""Settings are converted by their declared type, and mistakes are named."""

import dataclasses
import json
from collections.abc import Callable

import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polyak
from polyak.algorithms import REGISTRY
from polyak.cli.flags import show
from polyak.core.settings import Setting, describe
from polyak.training.options import Options

SETTINGS = describe(polyak.DQN) | describe(polyak.SAC) | describe(Options)


@pytest.mark.parametrize(
    ("name", "spelt", "value"),
    [
        ("learning_rate", "1e-3", 0.001),
        ("learning_rate", 1, 1.0),
        ("learning_rate", np.float32(0.5), 0.5),
        ("steps", "1e6", 1_000_000),
        ("steps", "1_000_000", 1_000_000),
        ("steps", 1e6, 1_000_000),
        ("steps", np.int64(7), 7),
        ("seed", "9_007_199_254_740_993", 2**53 + 1),
        ("dueling", "off", False),
        ("dueling", "Yes", True),
        ("dueling", np.True_, True),
        ("max_grad_norm", "off", None),
        ("max_grad_norm", "None", None),
        ("alpha", "AUTO", "auto"),
        ("alpha", "0", 0.0),
        ("shaping", "vote_entropy", "vote-entropy"),
        ("hidden", "64, 32", (64, 32)),
        ("hidden", ["64", 32.0], (64, 32)),
        ("hidden", 64, (64,)),
        ("hidden", "[]", ()),
        ("optimizer", "optax:lion", optax.lion),
    ],
)
def test_a_value_takes_the_declared_type(name, spelt, value):
    parsed = SETTINGS[name].parse(spelt)
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "spelt", "message"),
    [
        ("steps", 1.5, "steps must be a whole number or none, not 1.5"),
        ("steps", "100,000", "steps must be a whole number"),
        ("steps", True, "steps must be a whole number"),
        ("steps", 2**31, "at most 2000000000, not 2147483648"),
        ("gamma", 1.5, "gamma must be at least 0 and at most 1, not 1.5"),
        ("gamma", "nan", "gamma must be a finite number"),
        ("gamma", None, "gamma must be a finite number"),
        ("tau", 0, "tau must be above 0"),
        ("hidden", (64, 0), "hidden must be at least 1"),
        ("hidden", "64x64", "a list, each a whole number"),
        ("dueling", "maybe", "true or false"),
        ("activation", "rleu", "Did you mean 'relu'"),
        ("network", "mine", r"a function \(file.py:Name\)"),
        ("network", "missing.py:make", "There is no file .*missing.py"),
        ("network", "not_a_module:make", "There is no module called 'not_a_module'"),
        ("optimizer", "optax:adamww", "Did you mean 'adamw'"),
    ],
)
def test_a_bad_value_is_named_with_what_would_fit(name, spelt, message):
    with pytest.raises(polyak.SettingsError, match=message):
        SETTINGS[name].parse(spelt)


@given(st.integers(0, 2**63 - 1), st.sampled_from(["{}", "{:_}", " +{} "]))
def test_no_seed_is_rounded(seed, form):
    assert SETTINGS["seed"].parse(form.format(seed)) == seed


@given(st.floats(0, 1e30))
def test_a_float_survives_being_typed(rate):
    assert SETTINGS["learning_rate"].parse(show(rate)) == rate


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text("019.,e-_ []aut"),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
        max_leaves=4,
    )
)
def test_anything_is_refused_by_name_or_settles_in_one_conversion(value):
    for name, declared in SETTINGS.items():
        try:
            parsed = declared.parse(value)
        except polyak.SettingsError as error:
            assert name in str(error)
        else:
            assert declared.parse(json.loads(json.dumps(parsed))) == parsed


@pytest.mark.parametrize("cls", [*REGISTRY.values(), Options])
def test_every_setting_is_documented_and_its_default_can_be_typed_back(cls):
    for declared in describe(cls).values():
        assert declared.doc.endswith("."), declared.name
        assert declared.parse(show(declared.default)) == declared.default


def test_a_changed_default_keeps_the_inherited_range():
    with pytest.raises(polyak.SettingsError, match="batch_size must be at least 1"):
        polyak.MPO(batch_size=0)


def test_an_unknown_setting_gets_the_nearest_name():
    for make in (polyak.SAC, lambda **settings: polyak.algorithm("sac", **settings)):
        with pytest.raises(polyak.SettingsError, match=r"'gama'\. Did you mean 'gamma'"):
            make(gama=0.9)


def test_an_algorithm_is_frozen_and_equal_to_its_spelt_form():
    algorithm = polyak.SAC(gamma=0.98, hidden=(64, 64))
    assert algorithm == polyak.algorithm("SAC", gamma="0.98", hidden=[64, 64])
    with pytest.raises(dataclasses.FrozenInstanceError):
        algorithm.gamma = 0.5


def test_stored_text_cannot_become_code_even_where_text_is_allowed():
    with pytest.raises(polyak.SettingsError, match="may not name code"):
        Setting("rule", str | Callable, "").parse("os:getcwd", allow_import=False)
