"""Settings for how an environment is presented to the agent. They are saved with a run."""

from dataclasses import dataclass

from polyak.core.settings import COUNT, Range, Settings, setting
from polyak.envs.observations import ImageLayout


@dataclass(frozen=True, kw_only=True)
class EnvOptions(Settings):
    """What a policy must know, beyond the spaces, to act as it did in training."""

    action_levels: int | None = setting(
        None,
        "Cut each dimension of a Box action space into this many levels, for branching-dqn.",
        Range(2, COUNT.high),
        fixed=True,
    )
    image_layout: ImageLayout = setting(
        "auto", "Where an image's channels are; flat treats it as plain numbers.", fixed=True
    )
