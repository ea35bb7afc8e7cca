"""How long a live caller waits."""
