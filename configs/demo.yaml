# SAC at a size that swings up Pendulum-v1 in under a minute on a laptop.
steps: 12000
max_seconds: 55
eval_every: 2000
hidden: [64, 64]
batch_size: 128
learning_rate: 1e-3
gamma: 0.98
initial_alpha: 0.2
