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
    wrapper: str | None = None

    @property
    def arguments(self):
        """How `polyak.train` is told of it."""
        return {"env": self.env} | ({"wrapper": self.wrapper} if self.wrapper else {})


@dataclass(frozen=True)
class League:
    """A recipe is a dict of settings, with its `algorithm`."""

    tasks: tuple[Task, ...]
    held_back: tuple[Task, ...]
    """They decide nothing. Only `auto` and its best rival play them."""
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
_PLAIN = AUTO | {"initial_alpha": 0.1}  # the tuned recipe has no place for this override
_SLOW_DECAY = AUTO | {"n_step_decay": 100_000, "renorm_warm_up": 100_000}
_FEWER_UPDATES = {"updates_per_step": 0.125}
_FALLING_RATE = {"decay_steps": 60_000, "final_rate_fraction": 0.3}
_DQN = _SHARED | _TARGETS | {"algorithm": "double-dqn", "dueling": True, "warm_up_hold": 32}
_DQN |= {"epsilon_end": 0.02, "epsilon_steps": 30_000}
_IMAGE_ONLY = "minigrid.wrappers:ImgObsWrapper"

LEAGUES = {
    "few-joints": League(
        tasks=(
            Task("HalfCheetah-v5", 200_000, 0, 8_500),
            Task("Hopper-v5", 200_000, 0, 3_300),
            Task("Walker2d-v5", 200_000, 0, 4_600),
            Task("BipedalWalker-v3", 150_000, -100, 290),
        ),
        held_back=(Task("dm_control/walker-walk-v0", 60_000, 0, 950),),
        yardstick=_SAC,
        recipes={
            "auto": AUTO,
            "plain": _PLAIN,
            "a falling rate": AUTO | {"decay_steps": 300_000, "final_rate_fraction": 0.2},
            "late renormalisation": AUTO | {"renorm_warm_up": 100_000},
            "slow decay": _SLOW_DECAY,
            "slow decay, one critic": _SLOW_DECAY | {"num_critics": 1},
            "slow decay, fewer updates": _SLOW_DECAY | _FEWER_UPDATES,
        },
    ),
    "many-joints": League(
        tasks=(Task("Ant-v5", 150_000, 0, 3_500),),
        held_back=(Task("Pusher-v5", 100_000, -150, -25),),
        yardstick=_SAC,
        recipes={
            "auto": AUTO,
            "plain": _PLAIN,
            "slower actor": AUTO | {"actor_learning_rate": 3e-4},
            "slower actor, fewer updates": AUTO | {"actor_learning_rate": 3e-4} | _FEWER_UPDATES,
        },
    ),
    "parts": League(
        tasks=(
            Task("HalfCheetah-v5", 80_000, 0, 8_500),
            Task("Walker2d-v5", 130_000, 0, 4_600),
            Task("BipedalWalker-v3", 110_000, -100, 290),
        ),
        held_back=(),
        yardstick=_SAC,
        recipes={
            "auto": AUTO,
            "one critic": AUTO | {"num_critics": 1},
            "a scalar critic": AUTO | {"critic_atoms": None},
            "no unit weights": AUTO | {"unit_weights": None},
            "1-step returns": AUTO | {"n_step": 1},
            "3-step returns throughout": AUTO | {"n_step_decay": None},
            "uniform replay": AUTO | {"recency": 1},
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
            "plain": _DQN | {"learning_starts": 8_000, "buffer_size": 1_000_000},
            "a falling rate, slower targets": AUTO | _FALLING_RATE | {"tau": 0.01},
        },
    ),
    "boards": League(
        tasks=(Task("MiniGrid-DoorKey-5x5-v0", 40_000, 0, 0.96, _IMAGE_ONLY),),
        held_back=(Task("MiniGrid-LavaGapS5-v0", 40_000, 0, 0.94, _IMAGE_ONLY),),
        yardstick=_DQN,
        recipes={"auto": AUTO, "held warm-up actions": AUTO | {"warm_up_hold": 32}},
    ),
}
