"""The loops, what they share, evaluation and callbacks."""
