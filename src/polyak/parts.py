"""What a new algorithm is built from. `examples/new_algorithm.py` shows how."""

from polyak.agents.optimizer import Optimizer, Tracking, Trained
from polyak.algorithms.settings.replay import NStepReplay
from polyak.core.agent import Agent
from polyak.core.algorithm import Algorithm, Needs
from polyak.core.settings import Range, setting
from polyak.core.types import Batch, Clock, Spec
from polyak.networks.continuous import Network
from polyak.networks.torsos import Design

__all__ = [
    "Agent",
    "Algorithm",
    "Batch",
    "Clock",
    "Design",
    "NStepReplay",
    "Needs",
    "Network",
    "Optimizer",
    "Range",
    "Spec",
    "Tracking",
    "Trained",
    "setting",
]
