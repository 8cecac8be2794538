"""The few types, protocols and errors that every other package shares."""
