"""Reading what Stable-Baselines3 and its Zoo have saved. Neither needs to be installed."""
