"""Models that the real Stable-Baselines3 saved act as its `predict` does. Run `make test-sb3`."""

import os
import pickle
import subprocess

import jax
import numpy as np
import pytest

import polyak
from checks import sb3_models
from tests.fixtures.shared import command

pytestmark = pytest.mark.skipif("SB3_PYTHON" not in os.environ, reason="run make test-sb3")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sb3")
    subprocess.run([os.environ["SB3_PYTHON"], sb3_models.__file__, folder], check=True)
    return folder


@pytest.mark.parametrize("name", sb3_models.CASES)
def test_an_imported_model_acts_alike_exports_and_goes_on_learning(models, name):
    (algorithm, env, settings), folder = sb3_models.CASES[name], models / name
    env, out = "checks.sb3_models:keyed" if env == "keyed" else env, folder / "imported"
    more = ["--vec-normalize", folder / "statistics.pkl"] * ("normalize" in settings)
    more += ["--frame-stack", settings.get("frame_stack", 1)]
    result = command("import-sb3", folder / "model.zip", "--env", env, "--out", out, *more)
    assert result.status == 0, result.err

    policy, largest = polyak.load(out), 0.0
    assert policy.algorithm.name == algorithm.lower()
    for obs, expected in pickle.loads((folder / "predictions.pkl").read_bytes()):
        obs = jax.tree.map(lambda x: x[0], obs)
        obs = obs.reshape(policy.observation_space.shape) if "frame_stack" in settings else obs
        largest = max(largest, np.abs(policy.act(obs) - expected[0]).max())
    print(f"{name}: within {largest:.1g}")
    assert largest <= 1e-5

    assert command("export", out, "--c", folder / "policy.c").status == 0
    run = polyak.train("auto", env, steps=64, learning_starts=32, init_from=out)
    assert run.updates > 0
