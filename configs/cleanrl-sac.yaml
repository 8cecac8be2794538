# sac with the learning rates and the warm-up of CleanRL. On HalfCheetah it learns far more quickly
# than with the paper's rates, which are Polyak's defaults.
#
# Source: cleanrl/sac_continuous_action.py in github.com/vwxyzjn/cleanrl. Two things differ. CleanRL
# makes two updates of the actor on every second step, and squashes log σ into [-5, 2].
learning_rate: 1e-3
dual_learning_rate: 1e-3
actor_learning_rate: 3e-4
learning_starts: 5_000
