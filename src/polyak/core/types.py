"""What passes between environments, replay and agents."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int, Shaped

ActionKind = Literal["continuous", "discrete", "branching"]

Observation: TypeAlias = Any
"""As the environment gave it: one array, or a flat dict of the arrays of a nested space."""

Inputs: TypeAlias = Any
"""As a network takes it: `[*batch, features]`, or with images a tuple `(vector, *images)`."""

Actions = Shaped[Array, "batch ..."]
"""In [-1, 1] with shape `[batch, size]`, or counted from 0: `[batch]` or `[batch, branches]`."""

Mask = Bool[Array, "..."] | None
"""Legal actions, with the shape of the actions plus a last axis of levels. None: all are."""

Metrics = dict[str, Float[Array, ""]]
"""Numbers to average and log. NaN means that this update did not measure one."""


@dataclass(frozen=True)
class Spec:
    """All that an agent knows of its environment."""

    features: int
    """The length of the input vector, after one-hot encoding and flattening."""
    action_kind: ActionKind
    action_size: int
    """Continuous dimensions, discrete actions, or the levels of the largest branch."""
    branches: tuple[int, ...] = ()
    """The number of levels in each branch of a branching action."""
    images: tuple[tuple[int, int, int], ...] = ()
    """Height, width and channels of each image."""

    @property
    def action_shape(self) -> tuple[int, ...]:
        """The shape of one action."""
        if self.action_kind == "continuous":
            return (self.action_size,)
        return (len(self.branches),) if self.branches else ()


class Clock(NamedTuple):
    """How far a run has come. It is shared by seeds that train side by side, so it may
    drive a `lax.cond`, which a counter inside the agent's state could not under `vmap`."""

    steps: Int[Array, ""]
    updates: Int[Array, ""]
    """Updates finished before this one."""


def stored(name: str, **options: Any) -> Any:
    """A field of a state, with its name in checkpoints. An empty name adds no level."""
    return eqx.field(metadata={"stored": name}, **options)


class Struct(eqx.Module):
    """An immutable pytree with named fields."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)


class Step(Struct):
    """One step of every environment. The host loop fills it with NumPy arrays."""

    valid: Bool[Any, " envs"]
    """False where the call made no transition, such as one spent on a reset."""
    reward: Float[Any, " envs"]
    terminated: Bool[Any, " envs"]
    truncated: Bool[Any, " envs"]
    next_obs: Any
    """The true successor, also at the end of an episode."""
    next_mask: Any
    reset_obs: Any
    """The start of the next episode. It is read only where one has ended."""
    reset_mask: Any
    action: Any = None
    """The actions that were taken, if they may not be those that were chosen."""


class Batch(Struct):
    """Experience to learn from. One-step, n-step and prioritised data all look like this.

    The target of a row is `reward + discount * value(next_obs)`.
    """

    obs: Inputs
    action: Shaped[Array, "..."]
    reward: Float[Array, "*batch"]
    """The discounted sum of the rewards between `obs` and `next_obs`."""
    discount: Float[Array, "*batch"]
    """γⁿ after n steps, or 0 if the episode terminated."""
    next_obs: Inputs
    weight: Float[Array, "*batch"]
    """Importance weights; ones without priorities."""
    mask: Mask = None
    next_mask: Mask = None
    next_action: Shaped[Array, "..."] | None = None
    """The discrete action taken at `next_obs`, or -1 where none has been."""
    extras: dict[str, Array] = eqx.field(default_factory=dict)
    """What the agent asked to have stored with each row."""
    valid: Bool[Array, "*batch"] | None = None
    """False for padding, which must not count in a loss. None: there is none."""
    continues: Bool[Array, "*batch"] | None = None
    """In sequences `[batch, time]`: whether the next column is this episode's next step."""
    to_end: "Batch | None" = None
    """The same rows, each followed to the end of its episode."""
    raw: "Batch | None" = None
    """The same rows with observations as the environment gave them."""
