"""What is measured. The peers' interpreters import this too, so it imports no library."""

from dataclasses import dataclass, field

WARM_UP, EPISODES = 1_000, 10
CHEETAH = "HalfCheetah-v5"
SHOP, MOTOR, ARM = (f"benchmarks/problems.py:{name}" for name in ("Shop", "motor", "Arm"))
IMAGE_ONLY = "minigrid.wrappers:ImgObsWrapper"


@dataclass(frozen=True)
class Case:
    """Throughput. Unless its `settings` differ, with one environment and one update a step."""

    algorithm: str
    env: str
    peers: tuple[str, ...]
    settling: int
    """Steps after the warm-up that are not timed, so that compilation is over."""
    measured: int
    hidden: tuple[int, ...] = (256, 256)
    batch_size: int = 256
    buffer_size: int = 1_000_000
    learning_rate: float = 3e-4
    one_core: bool = False
    settings: dict = field(default_factory=dict)

    @property
    def last_step(self):
        return WARM_UP + self.settling + self.measured


_SMALL = {"hidden": (64, 64), "batch_size": 64, "buffer_size": 100_000}
_RLTOOLS = {"hidden": (64, 64), "batch_size": 100, "buffer_size": 10_000, "learning_rate": 1e-3}
_OVERLAPPED = {
    "num_envs": 8,
    "updates_per_step": 0.25,
    "overlap": True,
    "actor_hidden": (64, 64),
    "n_step": 3,
    "n_step_decay": 20_000,
    "recency": 2.0,
    "normalize_observations": True,
    "scale_by_return": True,
    "critic_atoms": 32,
    "initial_alpha": 0.01,
    "unit_weights": "hidden",
    "renorm_warm_up": 2_000,
    "average_policy": True,
    "average_step": 0.002,
}
"""With the sizes below, what the last release's `auto` chose for HalfCheetah."""
_MEDIUM = {"hidden": (128, 128), "batch_size": 128, "learning_rate": 1e-3, "settings": _OVERLAPPED}
CASES = {
    "sac-small": Case("sac", "Pendulum-v1", ("rltools",), 1_000, 8_000, **_RLTOOLS, one_core=True),
    "sac": Case("sac", CHEETAH, ("sb3", "sbx"), 100, 500),
    "td3": Case("td3", CHEETAH, ("sb3", "sbx"), 100, 500),
    "dqn": Case("dqn", "CartPole-v1", ("sb3", "sbx"), 500, 5_000, **_SMALL),
    "dqn-compiled": Case("dqn", "gymnax:CartPole-v1", ("rejax",), 1_000, 16_000, **_SMALL),
    "tqc": Case("tqc", CHEETAH, ("sb3-contrib", "sbx"), 100, 400),
    "crossq": Case("crossq", CHEETAH, ("sb3-contrib", "sbx"), 100, 400),
    "qr-dqn": Case("qr-dqn", "CartPole-v1", ("sb3-contrib",), 500, 2_000, **_SMALL),
    "overlap": Case("crossq", CHEETAH, ("earlier",), 1_000, 16_000, **_MEDIUM),
}


@dataclass(frozen=True)
class Task:
    """Return for the time spent."""

    seconds: int
    target: float | None = None
    """None for a task that was held back from tuning."""
    with_peers: bool = False
    seeds: int = 3
    env: str | None = None
    """If it is not the task's name."""
    wrapper: str | None = None
    action_repeat: int = 1
    episodes: int = EPISODES
    """That score the final policy. It takes more where their returns differ widely."""


def _control(name, seconds, target, **others):
    return {name: Task(seconds, target, env=f"dm_control/{name}-v0", action_repeat=2, **others)}


TASKS = {
    "Pendulum-v1": Task(15, -200, with_peers=True),
    "CartPole-v1": Task(15, 475),
    "Acrobot-v1": Task(15, -100),
    "CliffWalking-v1": Task(15, -17),
    "LunarLander-v3": Task(60, 240),
    "LunarLanderContinuous-v3": Task(60, 240),
    "MountainCarContinuous-v0": Task(60, 90),
    "MiniGrid-DoorKey-5x5-v0": Task(60, 0.9, wrapper=IMAGE_ONLY),
    "MiniGrid-DoorKey-6x6-v0": Task(180, 0.9, wrapper=IMAGE_ONLY),
    "gymnax:Breakout-MinAtar": Task(180, 30),
    "A motor": Task(60, -1, env=MOTOR),
    "A shop": Task(60, 550, env=SHOP, episodes=100),
    "Swimmer-v5": Task(180, 300),
    **_control("cheetah-run", 180, 880),
    **_control("walker-run", 180, 780),
    **_control("cartpole-swingup_sparse", 300, 800),
    **_control("finger-turn_hard", 300, 800, episodes=30),
    **_control("hopper-stand", 300, 800, episodes=30),
    "BipedalWalker-v3": Task(120, 290),
    CHEETAH: Task(300, 9_500, with_peers=True, seeds=5),
    "Hopper-v5": Task(300, 3_500, with_peers=True),
    "Walker2d-v5": Task(300, 5_500),
    "Ant-v5": Task(300, 5_500),
    "Humanoid-v5": Task(600, 4_000, seeds=1),
    "HalfCheetah-v5, longer": Task(1_800, 11_000, seeds=1, env=CHEETAH),
    "Reacher-v5": Task(30, seeds=1),
    "InvertedDoublePendulum-v5": Task(30, seeds=1),
    "MountainCar-v0": Task(30, seeds=1),
}
SEEDS = (201, 202, 203, 204, 205)
"""Not used in tuning."""


@dataclass(frozen=True)
class Paper:
    """A result to reproduce on HalfCheetah, and the returns published for 1,000,000 steps."""

    algorithm: str
    steps: int
    target: int
    published: dict[str, int]
    config: str | None = None


PAPERS = {
    "td3": Paper("td3", 1_000_000, 8_000, {"TD3 paper": 9_533, "CleanRL": 9_583}),
    "sac": Paper("sac", 300_000, 6_000, {"Zoo": 9_535, "CleanRL": 9_635, "Tianshou": 12_139}),
    "sac-cleanrl": Paper("sac", 300_000, 6_000, {"CleanRL": 9_635}, "configs/cleanrl-sac.yaml"),
}
