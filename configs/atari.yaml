# dqn on an ALE/ game, at the sizes of Mnih et al. (2015) but with Adam. Replay takes 7.1 GB.
steps: 1e7
hidden: [512]
updates_per_step: 0.25
batch_size: 32
buffer_size: 1_000_000
learning_starts: 50_000
learning_rate: 1e-4
optimizer_epsilon: 1.5e-4
huber_threshold: 1
target_period: 2_500
epsilon_end: 0.01
epsilon_steps: 1_000_000
eval_every: 250_000
log_every: 10_000
