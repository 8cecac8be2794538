"""Many devices, many processes and remote actors. A run on one device imports none of this."""
