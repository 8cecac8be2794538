"""The tasks of the tournament, and the recipes that compete on them."""

from dataclasses import dataclass

from cases import ARM, IMAGE_ONLY, MOTOR, SHOP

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
    action_repeat: int = 1

    @property
    def arguments(self):
        """How `polyak.train` is told of it."""
        given = {"env": self.env, "action_repeat": self.action_repeat}
        return given | ({"wrapper": self.wrapper} if self.wrapper else {})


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
_DQN = _SHARED | _TARGETS | {"algorithm": "double-dqn", "dueling": True, "warm_up_hold": 32}
_DQN |= {"epsilon_end": 0.02, "epsilon_steps": 30_000}
_CONTINUOUS = {
    "auto": AUTO,
    "no challengers": AUTO | {"challengers": []},
    "more, smaller updates": AUTO | {"hidden": [64, 64], "batch_size": 64, "updates_per_step": 1.5},
    "wider critics": AUTO | {"hidden": [256, 256], "updates_per_step": 0.25},
    "a constant rate": AUTO | {"decay_steps": None},
    "less entropy": AUTO | {"entropy_per_dimension": -1.5},
    "a longer horizon": AUTO | {"gamma": 0.997},
}
_DISCRETE = {
    "auto": AUTO,
    "no challengers": AUTO | {"challengers": []},
    "more updates": AUTO | {"updates_per_step": 1},
    "longer exploration": AUTO | {"epsilon_steps": 100_000},
    "longer returns": AUTO | {"n_step": 10},
}


def _control(name, steps, good):
    return Task(f"dm_control/{name}-v0", steps, 0, good, action_repeat=2)


LEAGUES = {
    "endless": League(
        tasks=(
            Task("HalfCheetah-v5", 200_000, 0, 9_500),
            Task("Swimmer-v5", 300_000, 0, 300),
            _control("cheetah-run", 120_000, 880),
            _control("walker-run", 120_000, 780),
        ),
        held_back=(Task("Pusher-v5", 100_000, -150, -25), _control("walker-walk", 60_000, 950)),
        yardstick=_SAC,
        recipes=_CONTINUOUS | {"two critics": AUTO | {"num_critics": 2}},
    ),
    "falling": League(
        tasks=(
            Task("Hopper-v5", 200_000, 0, 3_500),
            Task("Walker2d-v5", 200_000, 0, 5_500),
            Task("Ant-v5", 200_000, 0, 5_500),
            Task("BipedalWalker-v3", 150_000, -100, 290),
        ),
        held_back=(Task("InvertedDoublePendulum-v5", 40_000, 50, 9_350),),
        yardstick=_SAC,
        recipes=_CONTINUOUS | {"one critic": AUTO | {"num_critics": 1}},
    ),
    "sparse": League(
        tasks=(
            _control("cartpole-swingup_sparse", 150_000, 800),
            _control("finger-turn_hard", 200_000, 800),
            _control("hopper-stand", 200_000, 800),
            Task(ARM, 30_000, -50, -10),
        ),
        held_back=(
            _control("ball_in_cup-catch", 60_000, 950),
            _control("reacher-hard", 100_000, 900),
        ),
        yardstick=_SAC,
        recipes=_CONTINUOUS | {"noise that is held longer": AUTO | {"noise_repeat": 64}},
    ),
    "plants": League(
        tasks=(Task(MOTOR, 30_000, -10, -1), Task(SHOP, 60_000, 0, 550)),
        held_back=(Task("Reacher-v5", 60_000, -43, -4),),
        yardstick=_SAC,
        recipes=_CONTINUOUS,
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
        recipes=_DISCRETE,
    ),
    "boards": League(
        tasks=(
            Task("MiniGrid-DoorKey-5x5-v0", 40_000, 0, 0.96, IMAGE_ONLY),
            Task("MiniGrid-DoorKey-6x6-v0", 120_000, 0, 0.9, IMAGE_ONLY),
            Task("gymnax:Breakout-MinAtar", 200_000, 0, 30),
        ),
        held_back=(
            Task("MiniGrid-LavaGapS5-v0", 40_000, 0, 0.94, IMAGE_ONLY),
            Task("gymnax:SpaceInvaders-MinAtar", 200_000, 4, 60),
        ),
        yardstick=_DQN,
        recipes=_DISCRETE,
    ),
}
