"""Watching and steering a run from the user's own code."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from polyak.core.types import Batch, Metrics
from polyak.envs.episodes import Episode
from polyak.training.evaluation import Evaluation
from polyak.training.policy import Policy


class LiveRun(ABC):
    """A run in progress, as a callback sees it."""

    seed: int

    @property
    @abstractmethod
    def steps(self) -> int:
        """Environment steps so far."""

    @property
    @abstractmethod
    def policy(self) -> Policy:
        """A copy of the policy as it is now."""

    @property
    def updates(self) -> int:
        """Gradient updates so far."""
        return self.policy.updates

    @property
    @abstractmethod
    def envs(self) -> list[Any]:
        """The training environments. Gymnasium ones may be changed, as for a curriculum."""

    @abstractmethod
    def log(self, name: str, value: float) -> None:
        """Add a metric. The next line of the log holds the mean of the values given."""

    @abstractmethod
    def stop(self) -> None:
        """End the run, saved, after this round. Seeds that train side by side end together."""


@dataclass(frozen=True)
class UpdateResult:
    """What one gradient update found."""

    td_errors: np.ndarray
    """Target minus prediction: a row for each of the batch's, a column for each critic or head."""
    metrics: dict[str, float]

    @classmethod
    def of(cls, td_errors: np.ndarray, metrics: Metrics) -> Self:
        """From an agent's results, leaving out the metrics that this update did not measure."""
        return cls(td_errors, {name: float(x) for name, x in metrics.items() if not np.isnan(x)})


class Callback:
    """Override any of these. With an update hook, the run leaves JAX for every update."""

    def on_update_start(self, run: LiveRun, batch: Batch) -> None:
        """Before an update. The batch holds NumPy arrays, with observations as stored."""

    def on_update_end(self, run: LiveRun, batch: Batch, result: UpdateResult) -> None:
        """After an update."""

    def on_episode_end(self, run: LiveRun, episode: Episode) -> None:
        """After a training episode. The compiled loop reports them a fraction of a second late."""

    def on_evaluation(self, run: LiveRun, evaluation: Evaluation) -> None:
        """After an evaluation."""

    def on_checkpoint(self, run: LiveRun, path: Path) -> None:
        """After a checkpoint has been written to the run folder `path`."""


def overrides(callbacks: tuple[Callback, ...], *hooks: str) -> bool:
    """Whether any callback has its own version of any of these hooks."""
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
        for callback in callbacks
        for hook in hooks
    )
