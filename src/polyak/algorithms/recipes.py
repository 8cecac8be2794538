"""The algorithms and settings that `auto` picks from. docs/algorithms/auto.md gives the reasons.

The *tuned* recipe is the usual one. The *plain* one serves wherever that does not fit,
such as with memory, on a real device, or with certain overrides.
"""

import math
from typing import Any, NamedTuple

from polyak.algorithms.branching_dqn import BranchingDQN
from polyak.algorithms.crossq import CrossQ
from polyak.algorithms.double_dqn import DoubleDQN
from polyak.algorithms.sac import SAC
from polyak.core.algorithm import Algorithm
from polyak.core.settings import describe
from polyak.core.types import ActionKind, Spec

Values = dict[str, Any]


class Recipe(NamedTuple):
    """An algorithm, and values for its settings. It may lack some of those settings."""

    kind: type[Algorithm]
    values: Values


_SHARED: Values = {
    # Steps are cheaper than updates, and are taken on another core meanwhile.
    "num_envs": 8,
    "updates_per_step": 0.25,
    "overlap": True,
    "learning_starts": 8_000,
    # There are few updates, so use n-step returns and a high learning rate.
    "n_step": 3,
    "learning_rate": 1e-3,
    "hidden": (128, 128),
    "batch_size": 128,
    # These keep learning stable at that rate, whatever the environment's units.
    "normalize_observations": True,
    "normalize_rewards": True,
    "average_policy": True,
    "average_step": 0.002,
}
_WITH_TARGETS = {"tau": 0.02, "target_period": 1, "layer_norm": True}
_CONTINUOUS = {"actor_hidden": (64, 64), "initial_alpha": 0.1}
_SOFT = _WITH_TARGETS | _CONTINUOUS | {"actor_layer_norm": False, "actor_delay": 2}
_DISCRETE = _WITH_TARGETS | {"dueling": True, "epsilon_end": 0.02, "epsilon_steps": 30_000}
_BY_ACTIONS: dict[ActionKind, Recipe] = {
    "continuous": Recipe(SAC, _SOFT),
    "discrete": Recipe(DoubleDQN, _DISCRETE),
    "branching": Recipe(BranchingDQN, _DISCRETE),
}
KINDS: tuple[type[Algorithm], ...] = (CrossQ, *(recipe.kind for recipe in _BY_ACTIONS.values()))

# Holding random actions finds rewards that independent ones miss. It is only for few controls: a
# robot with many joints falls over, and then learns to move on its back.
_FEW_CONTROLS = {"warm_up_hold": 32}
_IMAGES = {"batch_size": 32, "hidden": (256,), "learning_rate": 3e-4}
# Updates with memory are dear, so a run takes fewer steps.
_MEMORY = {"learning_starts": 2_000, "epsilon_steps": 10_000}
_DISCRETE_MEMORY = {"n_step": 5, "learning_rate": 5e-4}  # or a good policy comes and goes
_HARDWARE = {
    "num_envs": 1,
    "overlap": False,
    "updates_per_step": 4.0,
    "learning_starts": 500,
    "epsilon_steps": 2_000,
    "warm_up_hold": 8,
    "average_step": 0.01,
}

# A shorter warm-up often misses a sparse reward.
_TUNED = {"learning_starts": 5_000, "early_updates": 4_000, "average_step": 0.005, "recency": 2.0}
_TUNED_DISCRETE = {"epsilon_steps": 15_000}
_BOARD = {"warm_up_hold": 1}  # on a grid, a held action only spins or pushes at a wall
_CATEGORICAL = {
    "critic_atoms": 32,
    "scale_by_return": True,
    "normalize_rewards": False,
    "initial_alpha": 0.005,
    "n_step_decay": 30_000,
}
# A robot that commits itself early learns to move on its back.
_JOINTED = {"learning_starts": 4_000, "early_updates": 0, "average_step": 0.002}
_ONE_CRITIC = {"num_critics": 1}  # at half the cost of two. With more controls it is unreliable
_BATCH_NORMALISED = {
    "initial_alpha": 0.01,
    "unit_weights": "hidden",
    "n_step_decay": 20_000,
    "renorm_warm_up": 2_000,  # the default is more updates than most runs make
}
_MANY_JOINTS = {"damp_sparse": True}  # such robots sense many contacts
_MOST_FEW_CONTROLS, _MOST_FOR_CROSSQ = 2, 6
_LARGEST_BOARD = 15  # cells a side. Larger images have deeper and dearer convolutions


def tuned(spec: Spec) -> Recipe | None:
    """The recipe for learning from scratch in a simulator, unless it shows large images."""
    if any(min(shape[:2]) > _LARGEST_BOARD for shape in spec.images):
        return None
    kind, own = _BY_ACTIONS[spec.action_kind]
    values = _common(spec) | _TUNED
    if spec.action_kind != "continuous":
        return Recipe(kind, values | own | _TUNED_DISCRETE | (_BOARD if spec.images else {}))
    if _has_few_controls(spec):
        return Recipe(SAC, values | _SOFT | _CATEGORICAL | _ONE_CRITIC)
    if spec.action_size <= _MOST_FOR_CROSSQ:
        return Recipe(CrossQ, values | _CONTINUOUS | _CATEGORICAL | _JOINTED | _BATCH_NORMALISED)
    return Recipe(SAC, values | _SOFT | _CATEGORICAL | _JOINTED | _MANY_JOINTS)


def plain(
    spec: Spec, *, memory: bool, hardware: bool, goes_on: bool, like: type[Algorithm] | None
) -> Recipe:
    """The recipe for any use. With `goes_on` a run starts from a policy, and may be `like` it."""
    kind, own = _BY_ACTIONS[spec.action_kind]
    is_continuous = spec.action_kind == "continuous"
    can_normalise_batches = not (memory or hardware or goes_on)  # it needs many independent rows
    if is_continuous and not _has_few_controls(spec) and can_normalise_batches:
        kind = CrossQ
    kind = like or kind
    values = _common(spec) | (own if "tau" in describe(kind) else _CONTINUOUS)
    values |= _DISCRETE_MEMORY if memory and not is_continuous else {}
    values |= _IMAGES if spec.images else {}
    values |= _MEMORY if memory else {}
    values |= _HARDWARE if hardware else {}
    return Recipe(kind, values)


def _common(spec: Spec) -> Values:
    return _SHARED | (_FEW_CONTROLS if _has_few_controls(spec) else {})


def _has_few_controls(spec: Spec) -> bool:
    return math.prod(spec.action_shape) <= _MOST_FEW_CONTROLS
