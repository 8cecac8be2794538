"""The host loop, the compiled loop, what they share, evaluation and callbacks."""
