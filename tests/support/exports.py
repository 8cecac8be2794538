"""A policy's ONNX model, called as the manual says, beside `policy.act`."""

import contextlib

import jaxtyping
import numpy as np
import onnxruntime

from polyak.export.model import to_onnx


@contextlib.contextmanager
def free_batch_size():
    """The tests' check of shape annotations cannot broadcast a size that is a symbol."""
    jaxtyping.config.update("jaxtyping_disable", True)
    try:
        yield
    finally:
        jaxtyping.config.update("jaxtyping_disable", False)


exported = free_batch_size()(to_onnx)


def assert_export_agrees(policy, obs, mask=None, model=None):
    """On a batch of observations, and on the first alone."""
    session = onnxruntime.InferenceSession(model or exported(policy))
    inputs = dict(_named("obs", obs)) | ({} if mask is None else {"action_mask": mask})
    expected = policy.act(obs, mask=mask)
    for rows in (slice(None), slice(1)):
        (actions,) = session.run(["action"], {name: x[rows] for name, x in inputs.items()})
        np.testing.assert_allclose(actions, expected[rows], rtol=0, atol=1e-5, strict=True)


def _named(name, obs):
    if isinstance(obs, np.ndarray):
        yield name, obs
    else:
        for key, part in obs.items() if isinstance(obs, dict) else enumerate(obs):
            yield from _named(f"{name}.{key}", part)
