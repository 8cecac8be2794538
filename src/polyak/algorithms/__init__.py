"""One short file for each named algorithm: its settings, and how its parts go together."""

from polyak.algorithms.bootstrapped_dqn import BootstrappedDQN
from polyak.algorithms.branching_dqn import BranchingDQN
from polyak.algorithms.ddpg import DDPG
from polyak.algorithms.double_dqn import DoubleDQN
from polyak.algorithms.dqn import DQN
from polyak.algorithms.monte_carlo import MonteCarlo
from polyak.algorithms.mpo import MPO
from polyak.algorithms.popart import PopArt
from polyak.algorithms.q_lambda import QLambda
from polyak.algorithms.q_learning import QLearning
from polyak.algorithms.sac import SAC
from polyak.algorithms.sac_v import SACV
from polyak.algorithms.sarsa import SARSA
from polyak.algorithms.soft_dqn import SoftDQN
from polyak.algorithms.tandem import Tandem
from polyak.algorithms.td3 import TD3
from polyak.core.algorithm import Algorithm

_CLASSES: tuple[type[Algorithm], ...] = (
    TD3,
    DDPG,
    SAC,
    SACV,
    MPO,
    DQN,
    DoubleDQN,
    SoftDQN,
    BranchingDQN,
    BootstrappedDQN,
    QLearning,
    QLambda,
    SARSA,
    MonteCarlo,
    PopArt,
    Tandem,
)

REGISTRY = {cls.name: cls for cls in _CLASSES}
"""Being listed here gives an algorithm its name and puts it through the conformance suite."""
