# droq on a MuJoCo task, at the sizes of Hiraoka et al. (2022).
steps: 3e5
hidden: [256, 256]
batch_size: 256
learning_starts: 5_000
