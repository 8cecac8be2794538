# tqc on a MuJoCo task, at the sizes of Kuznetsov et al. (2020).
steps: 5e6
hidden: [512, 512, 512]
actor_hidden: [256, 256]
num_critics: 5
