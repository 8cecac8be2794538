"""What the host loop and evaluation need of environments that are stepped from Python."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polyak.core.errors import EnvError
from polyak.envs.episodes import Episode, StepHistory, numbers_in
from polyak.envs.faults import NAN_REMEDY
from polyak.envs.gym_api import Info
from polyak.envs.host.step_buffer import Fault, StepBuffer
from polyak.envs.inspection import Inspection
from polyak.envs.interface import Interface

GoOn = Callable[[int, int], bool]
"""Is told how many steps of a replay are done, and of how many. Returns False to give it up."""

_MOST_RESETS = 100  # in a row, in search of a finite first observation


class HostEnvs(ABC):
    """Environments in lockstep. After `start` or `step`, `buffer` holds the result."""

    def __init__(self, name: str, buffer: StepBuffer) -> None:
        self.name, self.buffer, self.count = name, buffer, len(buffer.step.valid)
        self.interface: Interface = buffer.interface
        self.steps = 0
        """Transitions so far, over all environments."""
        self._options = self.interface.options
        self._returns = [0.0] * self.count
        self._lengths = [0] * self.count
        self._lives = [-math.inf] * self.count
        self._history: StepHistory | None = None
        self._last: int | None = None
        self._is_at_first_start = True
        """Whether they begin their first episodes as they are made."""

    @property
    @abstractmethod
    def envs(self) -> list[Any]:
        """The user's own environment objects."""

    @abstractmethod
    def inspect(self) -> Inspection:
        """What the environments are made of."""

    @abstractmethod
    def start(self) -> None:
        """Leave the open episodes and begin new ones."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> list[Episode]:
        """Take an agent's actions, and return the episodes that they finished."""

    @abstractmethod
    def snapshot(self) -> dict[str, np.ndarray]:
        """What `restore` needs."""

    @abstractmethod
    def restore(
        self, snapshot: Mapping[str, np.ndarray], obs: Any, go_on: GoOn | None = None
    ) -> bool:
        """Try to return to a snapshot, whose observations were `obs`. If not, call `start`."""

    @abstractmethod
    def _restart(self, envs: list[int]) -> None:
        """Reset these environments, whose episodes the step buffer already shows as ended."""

    @abstractmethod
    def _start_from_first(self) -> None:
        """Begin the episodes that these environments began with."""

    def rewind(self) -> None:
        """Begin again with the very first episodes."""
        self._last = None
        if self.steps or not self._is_at_first_start:
            self.steps = 0
            self._start_from_first()

    def stop_after(self, env: int) -> None:
        """Reset nothing when this environment's open episode ends. Only `rewind` may follow that.

        A reset can have effects, such as moving a robot or opening the next day of recorded data.
        """
        self._last = env

    def continue_from(self, steps: int) -> None:
        """Go on counting from the steps of a resumed run."""
        self.steps = steps

    def keep_history(self) -> StepHistory:
        """Start keeping each step's reward and `info`, which hindsight needs."""
        self._history = StepHistory()
        return self._history

    def open_episode(self, env: int) -> Episode:
        """An environment's episode so far."""
        return Episode(env, self._returns[env], self._lengths[env])

    def _count_step(self, env: int, reward: float, info: Info) -> None:
        """Count one valid step of one environment."""
        if self._history:
            self._history.add(env, reward, info, cleared=env in self.buffer.cleared)
        self._returns[env] += reward
        self._lengths[env] += 1
        self.steps += 1

    def _finish(self, env: int, info: Info, *, dropped: bool = False) -> Episode:
        episode = Episode(env, self._returns[env], self._lengths[env], numbers_in(info), dropped)
        self._returns[env], self._lengths[env] = 0.0, 0
        if self._history:
            self._history.close(env)
        return episode

    def _drop(self, env: int) -> Episode:
        """Store nothing of a step, and end its episode. It still counts against the budget."""
        self.buffer.cut(env)
        self.steps += 1
        return self._finish(env, {}, dropped=True)

    def _faults(self) -> dict[int, Fault]:
        """The faults in the step buffer that the options tolerate. Any other is raised."""
        faults = self.buffer.faults()
        for env, fault in faults.items():
            if fault.place == "mask":
                raise self._error(env, fault.text)
            if self._options.on_nan == "error":
                raise self._error(env, f"{fault.text}. {NAN_REMEDY}")
        return faults

    def _require_valid_starts(self) -> None:
        """Reset again wherever an episode's first observation is not finite."""
        for _ in range(_MOST_RESETS):
            if not (faults := self._faults()):
                return
            self._restart(list(faults))
        env, fault = faults.popitem()
        raise self._error(env, f"{fault.text}, {_MOST_RESETS} times in a row")

    def _begin_lives(self, env: int, info: Info) -> None:
        if self._options.terminal_on_life_loss:
            self._lives[env] = float(info.get("lives", -math.inf))

    def _count_lives(self, env: int, info: Info) -> None:
        if "lives" not in info:
            raise self._error(env, "terminal_on_life_loss needs info['lives'], and there is none")
        before, self._lives[env] = self._lives[env], float(info["lives"])
        if self._lives[env] < before:
            self.buffer.terminate_in_place(env)

    def _error(self, env: int | None, fault: object) -> EnvError:
        which = f" (environment {env})" if self.count > 1 and env is not None else ""
        return EnvError(f"{self.name}{which}, after step {self.steps}: {str(fault).rstrip('.')}.")
