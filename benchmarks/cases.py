"""The settings that every library gets: one environment, one update a step, no evaluation."""

from dataclasses import dataclass

WARM_UP = 1_000


@dataclass(frozen=True)
class Case:
    algorithm: str
    env: str
    hidden: tuple[int, ...]
    batch_size: int
    buffer_size: int
    settling: int
    """Updates that are not timed, so that compilation is over."""
    measured: int

    @property
    def last_step(self):
        return WARM_UP + self.settling + self.measured


CASES = {
    "sac": Case("sac", "HalfCheetah-v5", (256, 256), 256, 1_000_000, settling=100, measured=500),
    "td3": Case("td3", "HalfCheetah-v5", (256, 256), 256, 1_000_000, settling=100, measured=500),
    "dqn": Case("dqn", "CartPole-v1", (64, 64), 64, 100_000, settling=500, measured=3_000),
}
