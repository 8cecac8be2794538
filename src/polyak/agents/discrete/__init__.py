"""The Q-learning family."""
