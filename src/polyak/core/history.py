"""The earlier steps of an episode, as replay hands them to networks with memory.

A batch's rows come in sequences of equal length. Each sequence has one *tape*: the steps around its
rows, with episodes laid end to end. A recurrent cell runs along the tape once, and each row then
picks the state that came before it. So a learning rule sees an ordinary batch of transitions.
"""

from abc import abstractmethod
from typing import Any, Self

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int

from polyak.core.types import Inputs, Struct


class Previous(Struct):
    """The step before an observation."""

    action: Any
    exists: Bool[Any, "*batch"]
    """False at an episode's start. The other fields then mean nothing."""
    index: Any = None
    """Its place on the tape, if there is one."""

    def within_training(self, is_cut: Any, age: Any, context: int) -> Self:
        """For a bootstrap after the step number `age`, which `is_cut` if a time limit followed.

        After a time limit, the history is one step longer than any that is trained on. Its value is
        extrapolated, and bootstrapping multiplies the error. So in an episode that is shorter than
        `context`, the cell skips that step. In a longer one, it reads only the last steps.
        """
        return self.replace(index=self.index - (is_cut & (age > 0) & (age < context)))


class Tape(Struct):
    """Consecutive observations as replay stores them, `[sequences, time, ...]`."""

    obs: Any
    previous: Previous


class Past(Struct):
    """What came before the observations of a `Batch`."""

    previous: Previous
    next_previous: Previous
    """The step before `next_obs`."""
    tape: Tape | None = None


class History(Struct):
    """A network's inputs together with what came before them. It takes the place of `Inputs`."""

    now: Inputs
    index: Int[Array, "*batch"]
    """The place of the step before on the row's own tape, or -1 at an episode's start."""
    tape: Inputs
    starts: Bool[Array, "sequences time"]
    """Where an episode begins on the tape."""


class Recurrent(eqx.Module):
    """A part of a network that may keep a state from one step to the next.

    While acting, the agent's methods know nothing of that state. The caller finds these parts among
    the weights, puts the state in with `holding`, and moves it on with `advanced`.
    """

    @property
    @abstractmethod
    def state_shape(self) -> tuple[int, ...] | None:
        """The shape of one environment's state, which starts at zeros. None if it keeps none."""

    @abstractmethod
    def holding(self, state: Float[Array, "envs ..."]) -> "Recurrent":
        """This part, set to continue from `state` when it is called on one step's inputs."""

    @abstractmethod
    def advanced(self, state: Float[Array, "envs ..."], obs: Inputs) -> Float[Array, "envs ..."]:
        """The state after one more step."""
