"""Replay on the device: a ring of rows for each environment, windows over it, and samplers."""
