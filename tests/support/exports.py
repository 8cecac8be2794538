"""A policy's ONNX model and its C code, called as the manual says, beside `policy.act`."""

import contextlib

import jax
import jaxtyping
import numpy as np
import onnxruntime

from polyak.export.c.files import to_c
from polyak.export.c.running import compiled
from polyak.export.model import to_onnx
from tests.support.runs import is_stateful


@contextlib.contextmanager
def free_batch_size():
    """The tests' check of shape annotations cannot broadcast a size that is a symbol."""
    jaxtyping.config.update("jaxtyping_disable", True)
    try:
        yield
    finally:
        jaxtyping.config.update("jaxtyping_disable", False)


STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wdouble-promotion", "-pedantic", "-Werror"]
exported = free_batch_size()(to_onnx)


def assert_export_agrees(policy, obs, mask=None, model=None):
    """On a batch of observations, and on the first alone. With a state, they are one episode."""
    session = onnxruntime.InferenceSession(model or exported(policy))
    inputs = dict(_named("obs", obs)) | ({} if mask is None else {"action_mask": mask})
    if is_stateful(policy):
        state = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
        for time, expected in enumerate(_episode(policy, obs, mask)):
            now = {name: x[time : time + 1] for name, x in inputs.items()}
            action, state = session.run(["action", "next_state"], now | {"state": state})
            np.testing.assert_allclose(action[0], expected, rtol=0, atol=1e-5)
        return
    expected = policy.act(obs, mask=mask)
    for rows in (slice(None), slice(1)):
        (actions,) = session.run(["action"], {name: x[rows] for name, x in inputs.items()})
        np.testing.assert_allclose(actions, expected[rows], rtol=0, atol=1e-5, strict=True)


def assert_c_agrees(policy, obs, mask=None):
    """The observations are one episode. The code must compile with no warning."""
    source = to_c(policy, "policy")
    run = compiled(source, ["cc", *STRICT])
    inputs = dict(sorted(_named("obs", obs))) | ({} if mask is None else {"action_mask": mask})
    state = [np.zeros((1, source.function.state_size), np.float32)] * ("state" in source.header)
    for time, expected in enumerate(_episode(policy, obs, mask)):
        now = {name: x[time : time + 1] for name, x in inputs.items()}
        action, *state = run(now | dict(zip(["state"], state, strict=False)))
        np.testing.assert_allclose(action[0], expected, rtol=0, atol=1e-5)


def _episode(policy, obs, mask):
    controller = policy.controller()
    for time in range(len(jax.tree.leaves(obs)[0])):
        now, legal = jax.tree.map(lambda x, time=time: x[time], (obs, mask))
        yield controller.act(now, mask=legal)


def _named(name, obs):
    if isinstance(obs, np.ndarray):
        yield name, obs
    else:
        for key, part in obs.items() if isinstance(obs, dict) else enumerate(obs):
            yield from _named(f"{name}.{key}", part)
