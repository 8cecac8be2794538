"""Everything that `polyak check` finds out about an environment."""

import contextlib
from dataclasses import dataclass

from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from polyak.envs.checking import findings, raw
from polyak.envs.checking.trial import Trial, play
from polyak.envs.jax_env import is_jax_env
from polyak.envs.source import EnvSource

_SECONDS = 10.0  # of stepping in the first trial; the others are shorter
_REPEATED_STEPS = 200


@dataclass(frozen=True)
class Report:
    """A trial, and what in it would harm learning. `trial.error` is what would stop a run."""

    trial: Trial
    warnings: list[str]
    compiled: bool


def check(source: EnvSource, steps: int) -> Report:
    """Raises `EnvError` if the environment cannot even be reset."""
    trial = play(source, steps, _SECONDS)
    sound = trial.steps and trial.error is None
    again = min(len(trial.steps) // 4 + 1, _REPEATED_STEPS)
    with contextlib.ExitStack() as stack:
        env = source.make(stack)
        compiled = isinstance(env, tuple) or is_jax_env(env)
        single = not (compiled or isinstance(env, VectorEnv))
        warnings = raw.about_arrays(env, trial.interface, again) if single and sound else []
        # Others keep their limit out of sight, and are trusted if any episode ends.
        limited = _has_time_limit(env) if single else bool(findings.episode_lengths(trial))
    if trial.steps:
        warnings += [*findings.about_observations(trial), *findings.about_rewards(trial)]
    if sound:
        warnings += findings.about_episodes(trial, limited)
        repeats = [play(source, again, _SECONDS, action_seed=seed) for seed in (0, 1)]
        warnings += findings.about_repeats(trial, *repeats)
    return Report(trial, warnings, compiled)


def _has_time_limit(env: object) -> bool:
    while env is not None and not isinstance(env, TimeLimit):
        if hasattr(env, "ale"):  # Atari's emulator has its own
            return True
        env = vars(env).get("env")
    return env is not None
