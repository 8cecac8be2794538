"""Actor-critic rules for continuous actions."""
