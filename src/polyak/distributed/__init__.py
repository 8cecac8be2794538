"""Many devices, many processes and remote actors. A run that uses none never imports this."""
