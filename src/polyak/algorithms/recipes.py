"""The table that `auto` chooses from. docs/algorithms/auto.md explains it.

Every row that applies to a run adds its values, over those of the rows above it. An algorithm
takes the values that it has settings for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from polyak.algorithms.branching_dqn import BranchingDQN
from polyak.algorithms.crossq import CrossQ
from polyak.algorithms.double_dqn import DoubleDQN
from polyak.algorithms.iql import IQL
from polyak.algorithms.sac import SAC
from polyak.core.algorithm import Algorithm
from polyak.core.settings import describe
from polyak.core.survey import Survey
from polyak.core.types import Spec

Values = dict[str, Any]

KINDS: tuple[type[Algorithm], ...] = (CrossQ, SAC, DoubleDQN, BranchingDQN)
_NOT_FOR_TUNING = ("bc", "iql", "cql", "td3-bc", "tandem")  # all but the last imitate their data
_LARGEST_BOARD = 15  # cells a side. Larger images have deeper and dearer convolutions
_HORIZONS_IN_EPISODE, _SHORTEST_HORIZON, _USUAL_HORIZON = 5, 20, 100
_SHORTEST_IN_GAME = 10  # there the moves of the others blur a long horizon
_HORIZONS_IN_BOARD_GAME, _SHORTEST_ON_BOARD = 4, 2.5
_ONE_STEP: Values = {"n_step": 1, "n_step_decay": None}


@dataclass(frozen=True)
class Situation:
    """All that the choice depends on."""

    spec: Spec
    survey: Survey | None = None
    like: type[Algorithm] | None = None
    """The algorithm of the policy that the run starts from."""
    starts_trained: bool = False
    memory: bool = False
    hardware: bool = False
    is_game: bool = False
    takes_turns: bool = False
    has_actors: bool = False
    is_fed: bool = False
    """Whether the data come from elsewhere, so that the run does not collect them."""
    is_logged: bool = False
    """Whether they are one dataset, for which `logs_recipes.py` has the table."""
    has_varied_logs: bool = False
    has_split_logs: bool = False

    @property
    def seen(self) -> Survey:
        """With no survey, it is safest to expect terminations and rare inputs."""
        return self.survey or Survey(steps=0, terminates=True, has_rare_inputs=True)

    @property
    def plays_trials(self) -> bool:
        """Whether it can try out a new policy, and see how that plays."""
        is_unsafe = self.hardware or self.starts_trained
        return not (is_unsafe or self.has_actors or self.is_fed or self.is_game)

    @property
    def is_continuous(self) -> bool:
        """Whether the algorithm has an actor."""
        return self.spec.action_kind not in ("discrete", "branching")

    @property
    def has_board(self) -> bool:
        """Whether it makes choices from small images."""
        return bool(self.spec.images) and not (self.has_large_images or self.is_continuous)

    @property
    def has_large_images(self) -> bool:
        """Whether it sees pictures, rather than a board or only numbers."""
        return any(min(shape[:2]) > _LARGEST_BOARD for shape in self.spec.images)


class Row(NamedTuple):
    """When it applies, the values that it gives, and the reason that a run prints."""

    applies: Callable[[Situation], object]
    values: Values | Callable[[Situation], Values]
    reason: str = ""


def kind_for(run: Situation) -> type[Algorithm]:
    """The algorithm."""
    if run.like and _can_go_on_with(run.like, run.spec):
        return run.like
    if run.like and run.like.name in ("bc", "iql") and run.spec.action_kind != "continuous":
        return IQL  # no other algorithm has its actor
    if not run.is_continuous:
        return DoubleDQN if run.spec.action_kind == "discrete" else BranchingDQN
    # Batch normalisation needs large batches of independent rows, with steady statistics.
    lacks_rows = run.memory or run.hardware or run.is_fed or run.has_large_images
    is_unsteady = run.starts_trained or run.seen.has_rare_inputs or run.seen.has_spikes
    return SAC if lacks_rows or is_unsteady or run.spec.action_kind != "continuous" else CrossQ


def _can_go_on_with(kind: type[Algorithm], spec: Spec) -> bool:
    """Whether an algorithm learns online from n-step replay."""
    is_for_tuning = "n_step" in describe(kind) and kind.name not in _NOT_FOR_TUNING
    return is_for_tuning and spec.action_kind in kind.action_kinds


def _discount(run: Situation) -> Values:
    shortest = _SHORTEST_IN_GAME if run.is_game else _SHORTEST_HORIZON
    horizon = max((run.seen.time_limit or 0) / _HORIZONS_IN_EPISODE, shortest)
    return {"gamma": round(1 - 1 / horizon, 3)}


def _has_short_episodes(run: Situation) -> bool:
    """With a sparse reward, or one for ending, the whole episode matters however short it is."""
    is_short = (run.seen.time_limit or math.inf) < _HORIZONS_IN_EPISODE * _USUAL_HORIZON
    return is_short and not (run.seen.terminates or run.seen.is_sparse)


def _useful_actions(run: Situation) -> Values:
    low, high = run.seen.useful_actions or (None, None)
    return {"action_low": low, "action_high": high}


def _self_play(run: Situation) -> Values:
    """A player makes about three random moves in a game, and looks about one game ahead."""
    moves = run.seen.length or _USUAL_HORIZON
    return {
        "epsilon_end": round(min(max(3 / moves, 0.05), 0.3), 2),
        "gamma": round(1 - 1 / min(max(moves, _SHORTEST_IN_GAME), _USUAL_HORIZON), 3),
        "n_step": min(max(round(moves / 5), 1), 3),
        "updates_per_step": 0.25,
    }


def _quick_wins(run: Situation) -> Values:
    """A discount does not change who wins. A strong one makes threats stand out."""
    horizon = (run.seen.length or _USUAL_HORIZON) / _HORIZONS_IN_BOARD_GAME
    gamma = round(1 - 1 / min(max(horizon, _SHORTEST_ON_BOARD), _USUAL_HORIZON), 3)
    return {"gamma": gamma, "hidden": (256, 128), "updates_per_step": 0.5}


def _challengers(run: Situation) -> Values:
    """The likeliest cure comes first."""
    kinds = ["settled", "longer"] if run.seen.terminates else ["longer", "settled"]
    kinds += ["wider"] if run.seen.useful_actions else []
    kinds.insert(0 if run.seen.is_sparse else len(kinds), "fresh")
    return {"challengers": [*kinds, "shorter"]}


TABLE = (
    Row(
        lambda run: True,
        {
            "num_envs": 4,
            "overlap": True,
            "learning_starts": 5_000,
            "hidden": (128, 128),
            "batch_size": 128,
            "early_updates": 4_000,
            "learning_rate": 1e-3,
            "decay_steps": 500_000,
            "final_rate_fraction": 0.1,
            "n_step": 3,
            "recency": 2.0,
            "normalize_observations": True,
            "average_policy": True,
            "average_step": 0.005,
        },
    ),
    Row(
        lambda run: "tau" in describe(kind_for(run)),
        {"tau": 0.02, "target_period": 1, "layer_norm": True, "actor_layer_norm": False},
    ),
    Row(
        lambda run: run.is_continuous,
        {
            "actor_hidden": (64, 64),
            "updates_per_step": 0.3,
            "n_step_decay": 20_000,
            "critic_atoms": 32,
            "scale_by_return": True,
            "initial_alpha": 0.01,
            "entropy_per_dimension": -0.5,
        },
    ),
    Row(lambda run: kind_for(run) is CrossQ, {"unit_weights": "hidden", "renorm_warm_up": 2_000}),
    Row(
        lambda run: run.is_continuous and run.survey and run.seen.has_rare_inputs,
        {},
        "An input hardly ever changes, so normalising each batch would be unsafe.",
    ),
    Row(lambda run: kind_for(run) is SAC, {"actor_delay": 2}),
    Row(
        lambda run: not run.is_continuous,
        {
            "updates_per_step": 0.25,
            "normalize_rewards": True,
            "dueling": True,
            "epsilon_end": 0.02,
            "epsilon_steps": 15_000,
        },
    ),
    Row(  # A board keeps showing new positions, and old multi-step returns mislead about those.
        lambda run: run.has_board and not (run.seen.is_sparse or run.is_game),
        {"updates_per_step": 0.5, "epsilon_end": 0.05, "n_step_decay": 3_000},
    ),
    # Independent actions cancel out. But on a board, a held one only spins or pushes at a wall.
    Row(
        lambda run: not run.spec.images and (run.seen.is_sparse or not run.is_continuous),
        {"warm_up_hold": 32},
    ),
    Row(
        lambda run: run.is_continuous and run.seen.has_spikes,
        {"damp_sparse": True},
        "Many inputs are mostly 0, so they are scaled by their spikes.",
    ),
    Row(
        lambda run: run.is_continuous and not run.seen.terminates,
        {"num_critics": 1, "updates_per_step": 0.6, "early_updates": 0},
        "No episode terminated, so one critic with no pessimism will do.",
    ),
    Row(  # Less noise makes a quicker gait, where there is no fall to learn to recover from.
        lambda run: run.is_continuous and not (run.seen.terminates or run.seen.is_sparse),
        {"entropy_per_dimension": -1.0},
    ),
    Row(
        lambda run: run.is_continuous and run.survey and run.seen.terminates,
        {},
        "Episodes can terminate, so two critics guard against wishful values.",
    ),
    Row(
        _has_short_episodes,
        _discount,
        "Episodes are short, so the discount is stronger.",
    ),
    Row(
        lambda run: run.seen.is_quitting_cheap,
        {"gamma": 0.9, "entropy_per_dimension": -2.5} | _ONE_STEP,
        "Ending an episode costs less than playing it badly, so it looks only 10 steps ahead, "
        "and explores gently.",
    ),
    Row(  # A lander that first learns to avoid the ground hovers for ever.
        lambda run: run.is_continuous and run.seen.has_crashes and not run.seen.is_quitting_cheap,
        {"initial_alpha": 0.1, "entropy_per_dimension": -1.0, "recency": 1.0}
        | {"n_step": 5, "n_step_decay": 50_000},
        "A crash is penalised, so it explores more at first, and returns sum more steps.",
    ),
    Row(
        lambda run: run.is_continuous and run.seen.is_sparse,
        {"n_step": 3, "n_step_decay": None, "noise_repeat": 16, "updates_per_step": 1.0},
        "The reward is sparse, so exploration is bolder, and returns sum several steps.",
    ),
    Row(
        lambda run: run.seen.is_sparse and run.seen.recurs and not run.seen.has_goals,
        {"novelty_bonus": 1.0, "gamma": 0.97},
        "Observations recur, so it seeks out those that it has seldom seen.",
    ),
    Row(
        lambda run: run.seen.is_sparse and run.seen.has_goals,
        {"hindsight": "future", "recency": 1.0, "gamma": 0.95} | _ONE_STEP,
        "There are goals, so it also learns from those that it reached by chance.",
    ),
    Row(
        lambda run: run.seen.useful_actions,
        _useful_actions,
        "Small actions beat doing nothing, and large ones do harm, so it starts with small ones.",
    ),
    Row(lambda run: run.seen.is_sparse, {"patience": 200}),
    Row(lambda run: run.plays_trials, _challengers),
    Row(
        lambda run: run.is_game and not run.is_continuous,
        {"num_envs": 8, "warm_up_hold": 1, "epsilon_end": 0.05},
    ),
    Row(  # The others' random moves blur a multi-step return, and a step of all agents is dear.
        lambda run: run.is_game and not (run.takes_turns or run.is_continuous),
        {"updates_per_step": 1.0, "n_step_decay": 2_000},
    ),
    Row(
        lambda run: run.takes_turns and not run.is_continuous,
        _self_play,
        "The agents take turns, so they keep exploring, to meet the moves of other opponents.",
    ),
    Row(
        lambda run: run.takes_turns and run.has_board,
        _quick_wins,
        "It is a board game, so it looks only a few moves ahead, with a wider network.",
    ),
    Row(
        lambda run: run.seen.is_faint,
        {"normalize_pixels": True, "damp_sparse": True},
        "An image uses little of its range, so each pixel is standardised.",
    ),
    Row(lambda run: run.has_board, {"batch_size": 64}),
    Row(
        lambda run: run.has_large_images,
        {"hidden": (256,), "batch_size": 32, "updates_per_step": 0.25, "learning_rate": 3e-4}
        | {"early_updates": 0, "recency": 1.0, "epsilon_steps": 30_000},
        "Images are dear, so batches are small and few.",
    ),
    Row(
        lambda run: run.memory,
        {"batch_size": 128, "updates_per_step": 0.25, "early_updates": 0, "recency": 1.0}
        | {"num_envs": 8, "learning_starts": 2_000, "epsilon_steps": 10_000},
        "Updates with memory are dear, so there are few, after a short warm-up.",
    ),
    Row(  # or a good policy comes and goes
        lambda run: run.memory and not run.is_continuous, {"n_step": 5, "learning_rate": 5e-4}
    ),
    Row(
        lambda run: run.starts_trained,
        {"batch_size": 128, "updates_per_step": 0.25, "early_updates": 0, "recency": 1.0}
        | {"n_step_decay": None, "average_step": 0.002, "entropy_per_dimension": -1.0},
        "It starts from a policy, so it changes that slowly.",
    ),
    Row(
        lambda run: run.hardware,
        {"num_envs": 1, "overlap": False, "learning_starts": 500, "warm_up_hold": 8}
        | {"updates_per_step": 4.0, "early_updates": 0, "epsilon_steps": 2_000}
        | {"average_step": 0.01, "recency": 1.0},
        "A device's steps are dear, so the warm-up is short and each step earns four updates.",
    ),
    Row(
        lambda run: run.is_fed,
        {"early_updates": 0, "recency": 1.0, "n_step_decay": None, "decay_steps": None},
    ),
)

GIVES_WAY: dict[str, Callable[[Values], object]] = {
    "n_step_decay": lambda told: told.get("n_step") == 1,
    "recency": lambda told: told.get("prioritized"),
    "unit_weights": lambda told: told.get("network"),
}
"""Values of the table that mean nothing beside an override, with the test for that override."""

CHANGES = {"longer": {"gamma"}, "shorter": {"gamma"}, "wider": {"action_low", "action_high"}}
"""The settings that a challenger changes. An override of one keeps it away."""
