"""How setting up a node fails. A request fails with a `TritoneError`."""


class SetupError(Exception):
    """A model or a node cannot be set up. The message is one line, written for the user."""
