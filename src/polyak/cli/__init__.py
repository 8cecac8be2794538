"""The `polyak` command."""
