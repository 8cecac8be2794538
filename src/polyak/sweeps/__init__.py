"""Many runs from one file: a grid or a search, on local processes or on Ray."""
