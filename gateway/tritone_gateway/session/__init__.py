"""A stream from its admission to its last event."""
