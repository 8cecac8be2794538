# sac-discrete on an ALE/ game, at the sizes of Christodoulou (2019).
steps: 1e5
hidden: [512]
updates_per_step: 0.25
batch_size: 64
buffer_size: 1_000_000
eval_every: 20_000
log_every: 1_000
learning_starts: 20_000
learning_rate: 3e-4
tau: 1
target_period: 8_000
target_entropy_fraction: 0.98
warm_up_hold: 1
