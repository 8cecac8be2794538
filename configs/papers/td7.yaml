# td7 on a MuJoCo task, at the sizes of Fujimoto et al. (2023).
steps: 5e6
hidden: [256, 256]
embedding_size: 256
learning_starts: 25_000
