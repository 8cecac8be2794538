"""Policies from run folders, and their evaluation."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from polyak.api import algorithms
from polyak.api.algorithms import AlgorithmLike
from polyak.core.errors import RunFolderError, SettingsError
from polyak.core.keys import Stream
from polyak.core.settings import COUNT, Setting
from polyak.envs.interface import Interface
from polyak.envs.source import EnvSource
from polyak.runs.checkpoints import Manifest
from polyak.runs.folder import RECORD, RunFolder
from polyak.runs.record import Record
from polyak.training.evaluation import Evaluation, Evaluator
from polyak.training.options import UNSTORED, Options, parse_seed
from polyak.training.pipeline import Pipeline
from polyak.training.policy import Policy, Programs

PathLike = str | os.PathLike[str]


def load(
    path: PathLike,
    checkpoint: Literal["latest", "best"] = "latest",
    algorithm: AlgorithmLike | None = None,
) -> Policy:
    """The policy in a run folder. It needs no environment and no replay files.

    Nothing that the folder names is imported, so if the algorithm or one of its settings was your
    own code, pass the `algorithm` again.
    """
    folder = RunFolder(path)
    record = folder.read_record()
    manifest = find_checkpoint(folder, checkpoint)
    restored = algorithms.from_record(record, algorithm, {})
    _, interface = stored_setup(folder, record)
    return Programs(Pipeline(restored, interface)).policy(folder.checkpoints, manifest)


def evaluate(
    policy: Policy,
    env: Any,
    *,
    episodes: int = Options.eval_episodes,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    max_steps: int = Options.eval_max_steps,
) -> Evaluation:
    """Play whole episodes with `policy.act`, cutting any that outlasts `max_steps`.

    Whatever the seed, these are not the episodes that training used to choose its best checkpoint.
    """
    if not isinstance(policy, Policy):
        raise SettingsError(f"evaluate takes a policy, such as run.policy, not {policy!r}.")
    episodes = Setting("episodes", int, None, valid=COUNT).parse(episodes)
    max_steps = Setting("max_steps", int, None, valid=COUNT).parse(max_steps)
    seed = parse_seed(seed)
    source = env if isinstance(env, EnvSource) else EnvSource(env).with_kwargs(env_kwargs)
    with source.open(1, policy._interface.options, seed, Stream.EVALUATION) as envs:
        policy._interface.require_same(envs.interface)
        return Evaluator(envs, episodes, max_steps, Stream.EVALUATION)(policy, seed)[0]


def stored_setup(folder: RunFolder, record: Record) -> tuple[Options, Interface]:
    """A record's options and spaces."""
    with folder.files.parsing(RECORD):
        stored: dict[str, Any] = record.options | UNSTORED
        options = Options(**stored)
        return options, Interface.from_json(record.interface, options)


def find_checkpoint(folder: RunFolder, which: str) -> Manifest:
    """The latest checkpoint whose weights are intact, or the best."""
    if which not in ("latest", "best"):
        raise SettingsError(f"checkpoint must be 'latest' or 'best', not {which!r}.")
    if which == "best":
        if best := folder.checkpoints.find("best"):
            return best
        raise RunFolderError(
            f"{folder.path} has no best checkpoint, because the run has not been evaluated. Use "
            "the latest."
        )
    if latest := folder.checkpoints.latest():
        return latest
    raise RunFolderError(f"{folder.path} has no checkpoint: the run stopped before its first step.")
