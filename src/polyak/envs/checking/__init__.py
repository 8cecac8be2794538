"""What `polyak check` does: play an environment at random, and say what would harm learning."""
