# crossq on a MuJoCo task, at the sizes of Bhatt et al. (2024).
steps: 1e6
hidden: [2048, 2048]
actor_hidden: [256, 256]
learning_starts: 5_000
