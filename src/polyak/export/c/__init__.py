"""Policies as C99, for microcontrollers and for programs with no Python."""
