"""What `auto` knows of a task, and what it makes of that. A run stores both."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What random actions showed of an environment.

    Attributes:
        steps: How many were taken.
        returns: Those of the episodes that ended.
        length: The mean length of those episodes, or None if none ended.
        time_limit: The length at which an episode was truncated, or None if none was.
        terminates: Whether an episode terminated.
        is_sparse: Whether the reward hardly ever says that one state is better than another.
        has_crashes: Whether terminating is penalised.
        is_quitting_cheap: Whether it is, and yet costs less than going on.
        has_rare_inputs: Whether some input hardly ever changes, as an alarm does.
        has_spikes: Whether many observed numbers are 0 on most steps, as contact forces are.
        is_faint: Whether an image keeps to a small part of its bounds.
        recurs: Whether the same observations come again and again, as on a board.
        has_goals: Whether hindsight can work out the rewards for other goals.
        useful_actions: The least and the greatest actions of any use, in the environment's units.
            None if that is the whole range.
    """

    steps: int
    returns: list[float] = field(default_factory=list)
    length: float | None = None
    time_limit: int | None = None
    terminates: bool = False
    is_sparse: bool = False
    has_crashes: bool = False
    is_quitting_cheap: bool = False
    has_rare_inputs: bool = False
    has_spikes: bool = False
    is_faint: bool = False
    recurs: bool = False
    has_goals: bool = False
    useful_actions: tuple[list[float], list[float]] | None = None


@dataclass(frozen=True)
class Choice:
    """Why `auto` chose a run's settings."""

    survey: Survey | None
    reasons: list[str]
