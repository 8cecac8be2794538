# dqn on gymnax:Breakout-MinAtar and the other MinAtar games, with the network of Young and Tian
# (2019): one convolution and 128 units.
steps: 1e6
hidden: [128]
num_envs: 4
updates_per_step: 0.25
batch_size: 32
buffer_size: 100_000
learning_starts: 5_000
learning_rate: 2.5e-4
huber_threshold: 1
target_period: 250
epsilon_end: 0.1
epsilon_steps: 100_000
eval_every: 50_000
eval_episodes: 20
log_every: 10_000
