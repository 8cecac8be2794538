# polyak sweep configs/sweep.yaml
algorithm: auto
steps: 30000
seeds: 2
grid:
  env: [Pendulum-v1, CartPole-v1]
  n_step: [1, 3, 5]
