"""Learning rules as pure functions over one state, and the parts they share."""
