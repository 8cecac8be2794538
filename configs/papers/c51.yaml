# c51 on an ALE/ game, at the sizes of Bellemare et al. (2017).
steps: 5e7
hidden: [512]
updates_per_step: 0.25
batch_size: 32
buffer_size: 1_000_000
eval_every: 250_000
log_every: 10_000
learning_starts: 50_000
learning_rate: 2.5e-4
optimizer_epsilon: 3.125e-4
target_period: 2_500
v_min: -10
v_max: 10
epsilon_end: 0.01
epsilon_steps: 1_000_000
