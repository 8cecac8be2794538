# rainbow on an ALE/ game, at the sizes of Hessel et al. (2018).
steps: 5e7
hidden: [512]
updates_per_step: 0.25
batch_size: 32
buffer_size: 1_000_000
eval_every: 250_000
log_every: 10_000
learning_starts: 20_000
learning_rate: 6.25e-5
optimizer_epsilon: 1.5e-4
target_period: 2_000
v_min: -10
v_max: 10
priority_beta_steps: 5e7
