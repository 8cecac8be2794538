"""Collections of environments from optional packages. Each imports its package on first use."""
