"""`auto`: the recipe that gives the best policy for the time spent, chosen from the spaces."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from polyak.algorithms.branching_dqn import BranchingDQN
from polyak.algorithms.crossq import CrossQ
from polyak.algorithms.double_dqn import DoubleDQN
from polyak.algorithms.sac import SAC
from polyak.core.algorithm import Algorithm
from polyak.core.settings import Setting, describe, refuse_unknown
from polyak.core.types import ActionKind, Spec

_SHARED: dict[str, Any] = {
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
_NOT_FOR_TUNING = ("td3-bc", "tandem")  # one imitates its data, and the other is an experiment

_Recipe = tuple[type[Algorithm], dict[str, Any]]
_RECIPES: dict[ActionKind, _Recipe] = {
    "continuous": (SAC, _SOFT),
    "discrete": (DoubleDQN, _DISCRETE),
    "branching": (BranchingDQN, _DISCRETE),
}
_MANY_JOINTS: _Recipe = (CrossQ, _CONTINUOUS)
_MOST_ROWS, _MOST_REPLAY_BYTES = 1_000_000, 2 * 10**9


@dataclasses.dataclass(frozen=True, init=False)
class Auto:
    """Picks an algorithm and settings that learn quickly on a CPU, from the environment's spaces.

    A run stores the algorithm and the settings that were picked. So a later change to `auto` never
    alters a resumed run.

    Args:
        **overrides: Settings of the chosen algorithm, which replace the values that `auto` picks.

    Raises:
        SettingsError: If none of the algorithms that `auto` may pick has such a setting, or if a
            value is out of range.
    """

    name: ClassVar[str] = "auto"
    overrides: Mapping[str, Any]

    def __init__(self, **overrides: Any) -> None:
        known = self.settings()
        refuse_unknown(overrides, known, self.name)
        parsed = {name: known[name].parse(value) for name, value in overrides.items()}
        object.__setattr__(self, "overrides", parsed)

    @staticmethod
    def settings() -> dict[str, Setting]:
        """List the settings that can be overridden.

        Returns:
            The settings of every algorithm that `auto` may pick, by name.
        """
        recipes = (_MANY_JOINTS, *_RECIPES.values())
        return {name: s for cls, _ in recipes for name, s in describe(cls).items()}

    def choose(
        self,
        spec: Spec,
        observation_bytes: int = 0,
        *,
        hardware: bool = False,
        like: type[Algorithm] | None = None,
    ) -> Algorithm:
        """Pick the algorithm and its settings for an environment.

        Args:
            spec: The sizes of the environment's observations and actions.
            observation_bytes: The bytes that one step's observation takes in the replay buffer.
                The buffer is sized to stay within 2 GB.
            hardware: Whether steps are taken on a real device, and so are dearer than updates.
            like: The algorithm of a policy that the run starts from. It is picked if it suits.

        Returns:
            The algorithm, with the overrides applied.

        Raises:
            SettingsError: If an override does not apply to the algorithm that was picked.
        """
        few = math.prod(spec.action_shape) <= 2
        is_jointed = spec.action_kind == "continuous" and not few
        has_memory = self.overrides.get("memory", "none") != "none"
        cls, own = _MANY_JOINTS if is_jointed else _RECIPES[spec.action_kind]
        if like and self._can_go_on_with(like, spec):
            cls, own = (
                like,
                _RECIPES[spec.action_kind][1] if "tau" in describe(like) else _CONTINUOUS,
            )
        elif like or hardware or has_memory:  # batch normalisation needs many independent rows
            cls, own = _RECIPES[spec.action_kind]
        refuse_unknown(self.overrides, describe(cls), f"auto chose {cls.name}, which")
        row_bytes = observation_bytes + 4 * spec.action_size
        rows = {"buffer_size": min(_MOST_ROWS, _MOST_REPLAY_BYTES // row_bytes)}
        recipe: dict[str, Any] = _SHARED | own | rows
        recipe |= _FEW_CONTROLS if few else {}
        recipe |= _DISCRETE_MEMORY if has_memory and spec.action_kind != "continuous" else {}
        recipe |= _IMAGES if spec.images else {}
        recipe |= _MEMORY if has_memory else {}
        recipe |= _HARDWARE if hardware else {}
        recipe = {name: value for name, value in recipe.items() if name in describe(cls)}
        return cls(**recipe | dict(self.overrides))

    def _can_go_on_with(self, cls: type[Algorithm], spec: Spec) -> bool:
        """Whether an algorithm learns online from n-step replay, and has all the overrides."""
        has_all = {"n_step", *self.overrides} <= describe(cls).keys()
        return has_all and spec.action_kind in cls.action_kinds and cls.name not in _NOT_FOR_TUNING
