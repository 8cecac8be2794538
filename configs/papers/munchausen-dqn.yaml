# munchausen-dqn on an ALE/ game, at the sizes of Vieillard et al. (2020).
steps: 5e7
hidden: [512]
updates_per_step: 0.25
batch_size: 32
buffer_size: 1_000_000
eval_every: 250_000
log_every: 10_000
learning_starts: 20_000
learning_rate: 5e-5
optimizer_epsilon: 3.125e-4
target_period: 2_000
huber_threshold: 1
epsilon_end: 0.01
epsilon_steps: 250_000
