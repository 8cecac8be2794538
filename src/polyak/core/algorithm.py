"""An algorithm is its hyperparameters, the agent they make and the data that agent needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from polyak.core.agent import Agent
from polyak.core.settings import COUNT, POSITIVE, UNIT, Range, Settings, setting
from polyak.core.types import ActionKind, Spec


@dataclass(frozen=True, kw_only=True)
class Prioritization:
    """Draw rows with probability ∝ max(|δ| + epsilon, floor)^exponent (Schaul et al. 2016)."""

    exponent: float
    epsilon: float
    beta_start: float
    beta_steps: int
    normalize_over: Literal["batch", "buffer"]
    floor: float = 0.0
    weighted: bool = True
    """Whether a batch comes with importance weights."""


@dataclass(frozen=True, kw_only=True)
class Hindsight:
    """Store each episode again with goals that it reached (Andrychowicz et al. 2017)."""

    strategy: Literal["future", "final"]
    copies: int


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The data that an agent learns from."""

    rows: int
    """How many rows to keep, over all environments."""
    batch_size: int | None
    """None for online learning: the newest window of each environment."""
    view: Literal["transitions", "sequences", "returns"] = "transitions"
    """Whether a window is summed into one row, kept as a sequence, or runs to the episode's end."""
    window: int = 1
    with_returns: bool = False
    """Whether transitions also come with `batch.to_end`."""
    priorities: Prioritization | None = None
    hindsight: Hindsight | None = None


@dataclass(frozen=True, kw_only=True)
class Algorithm(Settings, ABC):
    """The base of every algorithm, with the settings that the loops read."""

    name: ClassVar[str]
    action_kinds: ClassVar[tuple[ActionKind, ...]]

    gamma: float = setting(0.99, "Discount factor.", UNIT, fixed=True)
    num_envs: int = setting(1, "Environments stepped side by side.", COUNT, fixed=True)
    learning_starts: int = setting(
        1_000, "Steps of warm-up before the first update.", Range(0, COUNT.high)
    )
    warm_up_hold: int = setting(
        1, "Hold each of the warm-up's random actions for up to about this many steps.", COUNT
    )
    updates_per_step: float = setting(
        1.0, "Gradient updates per environment step, whatever num_envs is.", POSITIVE
    )
    updates_per_batch: int = setting(1, "Consecutive updates that share one batch.", COUNT)
    overlap: bool = setting(
        False,
        "Choose each action before the round's updates rather than after, so that environments "
        "step on another core while the learner works.",
        fixed=True,
    )
    normalize_observations: bool = setting(
        False, "Standardise observations by their running mean and variance.", fixed=True
    )
    normalize_rewards: bool = setting(
        False, "Learn from rewards divided by the root mean square of the first ones.", fixed=True
    )

    @abstractmethod
    def build(self, spec: Spec) -> Agent:
        """Put the agent together."""

    @abstractmethod
    def needs(self) -> Needs:
        """Declare the data that the agent learns from."""

    def concern(self, metrics: Mapping[str, float]) -> str | None:
        """A warning for the user, if an update's metrics show that a setting is unfit."""
        return None

    def source_run(self) -> str | None:
        """The run folder of a policy that this algorithm holds fixed and learns from."""
        return None

    def adopt(self, source: "Algorithm") -> Self:
        """These settings, made to fit the algorithm that trained `source_run`."""
        return self
