"""The user's own feature extractor, and wrappers that are named."""

import equinox as eqx
import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import polyak
from polyak.runs.folder import RunFolder
from tests.fixtures.shared import DRIFT, command, editing, flags, small_dqn
from tests.memory.test_controller import Simulated
from tests.support.exports import assert_export_agrees
from tests.support.runs import assert_same_weights, tiny

SHOWN = []


class Joined(eqx.Module):
    layer: eqx.nn.Linear

    def __init__(self, shapes, key):
        SHOWN.append(shapes)
        self.layer = eqx.nn.Linear(sum(map(np.prod, shapes.values())).item(), 7, key=key)

    def __call__(self, obs, *, key):
        return jnp.tanh(self.layer(jnp.concatenate([x.ravel() for x in obs.values()])))


def test_an_encoder_gets_each_part_by_name_and_is_trained_and_exported():
    SHOWN.clear()
    algorithm = tiny("ddpg", encoder=Joined, critic_only=["true"], previous_action=True)
    policy = polyak.train(algorithm, Simulated(), steps=16).policy
    visible = {"map": (5, 5, 1), "mode": (2,), "sensor": (1,)}
    assert SHOWN[:2] == [visible, visible | {"true": (3,)}]
    tensors = policy.tensors()
    assert tensors["actor/online/layer/0/weight"].shape == (7 + 3, 8)
    for network in ("actor", "critic"):
        assert tensors[f"{network}/optimizer/nu/encoder/user/layer/weight"].any()
    spaces = gymnasium.vector.utils.batch_space(policy.observation_space, 4)
    spaces.seed(0)
    assert_export_agrees(policy, spaces.sample())


def test_an_encoder_must_give_a_vector():
    def matrix(shape, key):
        return eqx.nn.Lambda(jnp.diag)

    with pytest.raises(polyak.SettingsError, match="encoder must map one input to one vector"):
        polyak.train(small_dqn(encoder=matrix), DRIFT, steps=20)


def first(env, count=2):
    space = gymnasium.spaces.Box(-np.inf, np.inf, (count,))
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[:count], space)


FIRST, FLAT = f"{__name__}:first", "gymnasium.wrappers:FlattenObservation"


def test_wrappers_go_around_every_environment_and_a_folder_never_imports_one(tmp_path):
    out, algorithm = tmp_path / "run", small_dqn()
    (tmp_path / "config.yaml").write_text(f"wrapper:\n  - {FLAT}\n  - {FIRST}:\n      count: 3\n")
    words = ["--steps", 20, "--out", out, "--config", tmp_path / "config.yaml", *flags(algorithm)]
    trained = command("train", "dqn", "CartPole-v1", "--eval-episodes", 1, *words)
    assert trained.status == 0, trained.err
    for again in trained.next_commands:
        assert command(*again, *["--steps", 30] * (again[0] == "resume")).status == 0
    whole = polyak.train(algorithm, "CartPole-v1", steps=30, wrapper={first: {"count": 3}})
    assert_same_weights(polyak.load(out), whole.policy)
    assert polyak.evaluate(
        whole.policy, "CartPole-v1", wrapper={FIRST: {"count": 3}}, episodes=1
    ).lengths
    assert "float32[2]" in command("check", "CartPole-v1", "--wrapper", FIRST, "--steps", 9).out

    (tmp_path / "evil.py").write_text("raise SystemExit('imported')")
    with editing(out / "run.json") as record:
        record["env"]["wrappers"] = [f"{tmp_path}/evil.py:Wrapper"]
    assert RunFolder(out).read_record().env["wrappers"]
    for name in ("eval", "resume", "collect"):
        result = command(name, out)
        assert (result.status, "never imports code" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("gymnasium.wrappers.FlattenObservation", "package.module:Name"),
        ("gymnasium.wrappers:Flatten", "has nothing called 'Flatten'"),
        ("gymnasium.wrappers:TimeLimit", "missing a required argument: 'max_episode_steps'"),
    ],
)
def test_a_wrapper_that_cannot_be_used_is_named(wrapper, message):
    assert message in command("check", "CartPole-v1", "--wrapper", wrapper).err
