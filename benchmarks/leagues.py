"""The tasks of the tournament, and the recipes that compete on them."""

from dataclasses import dataclass

SEEDS = range(4)
"""Never those of the published figures."""


@dataclass(frozen=True)
class Task:
    """Returns are normalised so that `poor` is 0 and `good` is 1."""

    env: str
    steps: int
    """Each recipe gets the CPU time in which the league's yardstick takes this many."""
    poor: float
    good: float


@dataclass(frozen=True)
class League:
    """A recipe is a dict of settings, with its `algorithm`."""

    tasks: tuple[Task, ...]
    held_back: tuple[Task, ...]
    """They decide nothing. Only the winner and `auto` play them."""
    yardstick: dict
    """Changing it changes every budget, so all scores must then be deleted."""
    recipes: dict[str, dict]


AUTO = {"algorithm": "auto"}
_SHARED = {
    "num_envs": 8,
    "overlap": True,
    "updates_per_step": 0.25,
    "learning_starts": 4_000,
    "learning_rate": 1e-3,
    "hidden": [128, 128],
    "batch_size": 128,
    "n_step": 3,
    "normalize_observations": True,
    "average_policy": True,
    "average_step": 0.002,
}
_ACTOR = {"actor_hidden": [64, 64], "initial_alpha": 0.1}
_TARGETS = {"layer_norm": True, "tau": 0.02, "target_period": 1, "normalize_rewards": True}
_SAC = _SHARED | _ACTOR | _TARGETS | {"algorithm": "sac", "actor_layer_norm": False}
_SAC |= {"actor_delay": 2}
_CROSSQ = _SHARED | _ACTOR | {"algorithm": "crossq", "normalize_rewards": True}
_CATEGORICAL = {"critic_atoms": 48, "scale_by_return": True, "initial_alpha": 0.01}
_CATEGORICAL |= {"entropy_per_dimension": -0.5}
_XQC = _SHARED | _ACTOR | _CATEGORICAL | {"algorithm": "xqc", "tau": 0.02}
_SHRINKING = {"n_step_decay": 30_000}
_LOW_NOISE = {"entropy_per_dimension": -1.0}
_FEWER_UPDATES = {"updates_per_step": 0.125, "n_step_decay": 60_000} | _LOW_NOISE
_CATEGORICAL_CROSSQ = _CROSSQ | _CATEGORICAL | _SHRINKING
_CATEGORICAL_CROSSQ |= {"normalize_rewards": False, "unit_weights": "hidden"}
_DQN = _SHARED | _TARGETS | {"algorithm": "double-dqn", "dueling": True, "warm_up_hold": 32}
_DQN |= {"epsilon_end": 0.02, "epsilon_steps": 30_000}

LEAGUES = {
    "continuous": League(
        tasks=(
            Task("HalfCheetah-v5", 200_000, 0, 8_500),
            Task("Hopper-v5", 200_000, 0, 3_300),
            Task("Walker2d-v5", 200_000, 0, 4_600),
            Task("Ant-v5", 150_000, 0, 3_500),
            Task("BipedalWalker-v3", 150_000, -100, 290),
        ),
        held_back=(
            Task("Pusher-v5", 100_000, -150, -25),
            Task("InvertedDoublePendulum-v5", 60_000, 50, 9_350),
            Task("LunarLanderContinuous-v3", 100_000, -200, 240),
        ),
        yardstick=_SAC,
        recipes={
            "auto": AUTO,
            "crossq, shrinking n": _CROSSQ | _SHRINKING,
            "crossq, fewer updates": _CROSSQ | _FEWER_UPDATES,
            "categorical crossq": _CATEGORICAL_CROSSQ,
            "categorical crossq, fewer updates": _CATEGORICAL_CROSSQ | _FEWER_UPDATES,
            "categorical crossq, narrow": _CATEGORICAL_CROSSQ
            | _LOW_NOISE
            | {"hidden": [64, 64], "critic_atoms": 32},
            "xqc, shrinking n": _XQC | _SHRINKING,
            "categorical sac, shrinking n": _SAC
            | _CATEGORICAL
            | _SHRINKING
            | {"unit_weights": "hidden"},
        },
    ),
    "discrete": League(
        tasks=(
            Task("CartPole-v1", 40_000, 20, 500),
            Task("Acrobot-v1", 40_000, -500, -80),
            Task("CliffWalking-v1", 40_000, -500, -13),
            Task("LunarLander-v3", 150_000, -200, 240),
        ),
        held_back=(Task("MountainCar-v0", 150_000, -200, -100), Task("Taxi-v4", 150_000, -200, 8)),
        yardstick=_DQN,
        recipes={
            "auto": AUTO,
            "shorter warm-up": _DQN,
            "shrinking n": _DQN | _SHRINKING | {"n_step": 5},
            "more updates": _DQN | {"updates_per_step": 0.5, "hidden": [64, 64]},
        },
    ),
}
