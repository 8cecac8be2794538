"""The one protocol between learning rules and the loops that run them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from jaxtyping import Array, Float, PRNGKeyArray

from polyak.core.types import Actions, Batch, Clock, Inputs, Mask, Metrics

State = TypeVar("State")
Carry: TypeAlias = Any
"""Acting state that lasts for an episode, with one row for each environment."""

TDErrors = Float[Array, "batch ..."]
"""Target minus prediction. Their mean size over the later axes is a row's priority."""


class Agent(ABC, Generic[State]):
    """A learning rule, as pure functions of a state that is a pytree of arrays.

    The object itself holds only what never changes. Every method is traced by `jax.jit`, and
    every array it is given has a leading batch axis.
    """

    @abstractmethod
    def init(self, key: PRNGKeyArray) -> State:
        """The state before any learning."""

    @abstractmethod
    def act(self, state: State, obs: Inputs, mask: Mask) -> Actions:
        """The deterministic policy."""

    @abstractmethod
    def explore(
        self, state: State, key: PRNGKeyArray, obs: Inputs, mask: Mask, carry: Carry, clock: Clock
    ) -> tuple[Actions, Carry]:
        """The policy that collects experience."""

    @abstractmethod
    def value(self, state: State, obs: Inputs, action: Actions) -> Float[Array, " batch"]:
        """Q(s, a) in the units of the reward."""

    @abstractmethod
    def update(
        self, state: State, key: PRNGKeyArray, batch: Batch, clock: Clock
    ) -> tuple[State, TDErrors, Metrics]:
        """One gradient update."""

    def start_episodes(self, key: PRNGKeyArray, count: int) -> Carry:
        """Fresh carries. The loop gives an environment one whenever its episode begins."""
        return None

    def extras(self, key: PRNGKeyArray, count: int) -> dict[str, Array]:
        """Fields to store with new rows; they come back as `batch.extras`."""
        return {}

    def companions(self) -> dict[str, Callable[[State, Inputs, Mask], Actions]]:
        """Other deterministic policies in the state, to be evaluated beside `act`."""
        return {}
