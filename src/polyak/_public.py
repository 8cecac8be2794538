"""The public surface. With `losses`, `parts` and `wrappers`, it is all that stays stable."""

from polyak.algorithms import (
    DDPG,
    DQN,
    MPO,
    SAC,
    SACV,
    SARSA,
    TD3,
    BootstrappedDQN,
    BranchingDQN,
    DoubleDQN,
    MonteCarlo,
    PopArt,
    QLambda,
    QLearning,
    SoftDQN,
    Tandem,
)
from polyak.algorithms.auto import Auto
from polyak.api.algorithms import algorithm, algorithm_names
from polyak.api.learner import Learner
from polyak.api.loading import evaluate, load
from polyak.api.resuming import resume, resume_seeds
from polyak.api.run import Run
from polyak.api.training import train, train_seeds
from polyak.core.algorithm import Algorithm
from polyak.core.errors import (
    DivergenceError,
    EnvError,
    PolyakError,
    PolyakWarning,
    RunFolderError,
    SettingsError,
)
from polyak.core.types import Batch
from polyak.envs.episodes import Episode
from polyak.training.callbacks import Callback, LiveRun, UpdateResult
from polyak.training.evaluation import Evaluation
from polyak.training.policy import Policy

__all__ = [
    "DDPG",
    "DQN",
    "MPO",
    "SAC",
    "SACV",
    "SARSA",
    "TD3",
    "Algorithm",
    "Auto",
    "Batch",
    "BootstrappedDQN",
    "BranchingDQN",
    "Callback",
    "DivergenceError",
    "DoubleDQN",
    "EnvError",
    "Episode",
    "Evaluation",
    "Learner",
    "LiveRun",
    "MonteCarlo",
    "Policy",
    "PolyakError",
    "PolyakWarning",
    "PopArt",
    "QLambda",
    "QLearning",
    "Run",
    "RunFolderError",
    "SettingsError",
    "SoftDQN",
    "Tandem",
    "UpdateResult",
    "algorithm",
    "algorithm_names",
    "evaluate",
    "load",
    "resume",
    "resume_seeds",
    "train",
    "train_seeds",
]
