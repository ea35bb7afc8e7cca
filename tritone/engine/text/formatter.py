"""Turns recognised words into text as it is written. Every step keeps the words' times."""

from tritone.engine.text.chinese import choose_script, convert_script, space_words
from tritone.engine.text.numbers import write_numbers
from tritone.engine.text.punctuation import Punctuator, without_capitals
from tritone.engine.text.words import Word

__all__ = ["Formatter", "formats_numbers"]


def formats_numbers(language: str | None) -> bool:
    """Whether `itn` is honoured for a language tag. None stands for one yet to be detected."""
    return _spoken(language) in (None, "zh", "en")


class Formatter:
    def __init__(self, punctuator: Punctuator | None = None) -> None:
        self._punctuator = punctuator

    def format(self, words: list[Word], language: str | None, itn: bool, final: bool) -> list[Word]:
        """Format one segment. A partial gets only its spacing, script and case."""
        spoken = _spoken(language)
        if spoken not in (None, "zh", "yue", "en"):
            return words
        script = choose_script(language)
        words = space_words(words)
        if script:  # the punctuation model and the number grammars read simplified characters
            words = convert_script(words, "simplified")
        if self._punctuator:
            words = without_capitals(words)
            words = self._punctuator.punctuate(words) if final else words
        if final and itn and formats_numbers(language):
            words = write_numbers(words)
        if script and script != "simplified":
            words = convert_script(words, script)
        return space_words(words) if final else words


def _spoken(language: str | None) -> str | None:
    return language and language.split("-")[0].lower()
