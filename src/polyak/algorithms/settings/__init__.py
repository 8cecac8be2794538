"""Groups of settings that several algorithms share, each with the parts it configures."""
