"""The two ways in which things go wrong: a request is refused, or a node cannot be set up."""

from typing import Literal, cast

Code = Literal[
    "invalid_argument", "too_large", "overloaded", "expired", "shutting_down", "internal"
]


class Refusal(Exception):
    """Ends one caller's request or stream, and nobody else's."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(f"{code}: {message}")

    @classmethod
    def parse(cls, text: str) -> "Refusal":
        code, _, message = text.partition(": ")
        return cls(cast(Code, code), message)


class SetupError(Exception):
    """A model or a node cannot be set up. The message is one line, written for the user."""
