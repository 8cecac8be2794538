"""What the host loop and evaluation need of environments that are stepped from Python."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from polyak.core.errors import EnvError
from polyak.envs.episodes import Episode, numbers_in
from polyak.envs.inbox import Inbox
from polyak.envs.interface import Interface

OLD_GYM = (
    "The environment follows the old Gym interface, but Gymnasium's reset takes a seed and returns "
    "(obs, info), and its step returns (obs, reward, terminated, truncated, info). Wrap it in "
    "shimmy.GymV21CompatibilityV0, or update it."
)


class HostEnvs(ABC):
    """Environments in lockstep. After `start` or `step`, `inbox` holds the result."""

    def __init__(self, name: str, interface: Interface, count: int) -> None:
        self.name, self.interface, self.count = name, interface, count
        self.inbox = Inbox(interface, count)
        self.steps = 0
        """Transitions so far, over all environments."""
        self._returns = [0.0] * count
        self._lengths = [0] * count

    @property
    @abstractmethod
    def envs(self) -> list[Any]:
        """The user's own environment objects."""

    @abstractmethod
    def start(self) -> None:
        """Leave the open episodes and begin new ones."""

    @abstractmethod
    def rewind(self) -> None:
        """Begin again with the very first episodes."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> list[Episode]:
        """Take an agent's actions, and return the episodes that they finished."""

    @abstractmethod
    def snapshot(self) -> dict[str, np.ndarray]:
        """What `restore` needs."""

    @abstractmethod
    def restore(self, snapshot: Mapping[str, np.ndarray], obs: Any) -> bool:
        """Try to return to a snapshot, whose observations were `obs`. If not, call `start`."""

    def open_episode(self, env: int) -> Episode:
        """An environment's episode so far."""
        return Episode(env, self._returns[env], self._lengths[env])

    def _tally(self, env: int, reward: float) -> None:
        self._returns[env] += reward
        self._lengths[env] += 1
        self.steps += 1

    def _finish(self, env: int, info: Mapping[str, Any]) -> Episode:
        episode = Episode(env, self._returns[env], self._lengths[env], numbers_in(info))
        self._returns[env], self._lengths[env] = 0.0, 0
        return episode

    def _refuse_faults(self) -> None:
        for env, fault in self.inbox.faults().items():
            raise self._error(env, fault)

    def _error(self, env: int | None, fault: object) -> EnvError:
        which = f" (environment {env})" if self.count > 1 and env is not None else ""
        return EnvError(f"{self.name}{which}, after step {self.steps}: {str(fault).rstrip('.')}.")
