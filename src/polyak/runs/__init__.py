"""The run folder: its record, its metrics and its checkpoints. No pickle, and no imports."""
