"""What the grammars of each language give."""

from typing import NamedTuple


class Rewrite(NamedTuple):
    """The text from `start` to `stop` is to be written as `text`."""

    start: int
    stop: int
    text: str
