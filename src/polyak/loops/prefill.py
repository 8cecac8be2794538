"""Putting a dataset into replay, for an offline run or before an online one."""

import jax
import numpy as np

from polyak.core.errors import SettingsError
from polyak.core.history import Previous
from polyak.datasets.dataset import Dataset, trajectories
from polyak.datasets.trajectory import Trajectory
from polyak.loops.base import Loop
from polyak.replay.ring import Row


def prefill(loop: Loop, dataset: Dataset) -> None:
    """Store every episode before the first step, in the dataset's ring or else the emptiest."""
    engine, interface = loop.engine, loop.engine.pipeline.interface
    needs = engine.algorithm.needs()
    used = np.zeros(engine.envs, int)
    for trajectory in trajectories(dataset, interface):
        env, steps = int(used.argmin()), len(trajectory.rewards)
        used[env] += steps + engine.shares_frames  # its first frame may take a row
        if engine.buffer.layout.dataset:
            env = engine.envs
        elif used[env] > needs.rows // engine.envs:
            raise SettingsError(
                f"The {dataset.steps:,} steps of {dataset.name} do not fit in buffer_size="
                f"{needs.rows:,}, shared between {engine.envs} environment(s). Raise it, so that "
                "there is room for the run's own steps too, or give prefill_share."
            )
        is_last = np.arange(steps) == steps - 1
        rows = _rows(trajectory, is_last, interface.stacker.depth)
        previous = Previous(np.roll(rows.action, 1, axis=0), np.arange(steps) > 0)
        reward = engine.pipeline.learning_reward(rows.reward, previous, rows.action, np)
        loop.add_episodes(env, rows.replace(reward=reward), is_last)


def _rows(trajectory: Trajectory, is_last: np.ndarray, depth: int) -> Row:
    time = np.arange(len(is_last) + 1)
    frames = time if depth == 1 else np.maximum(time[:, None] + np.arange(1 - depth, 1), 0)
    seen = (jax.tree.map(lambda x: x[frames], trajectory.frames), trajectory.masks)
    obs, mask = jax.tree.map(lambda x: x[:-1], seen)
    next_obs, next_mask = jax.tree.map(lambda x: x[1:], seen)
    return Row(
        obs=obs,
        mask=mask,
        action=trajectory.actions,
        reward=trajectory.rewards,
        terminated=is_last & trajectory.terminated,
        next_obs=next_obs,
        next_mask=next_mask,
        extras={},
    )
