"""Turns recognised words into text as it is written. Every step keeps the words' times."""

from tritone.engine.text.chinese import choose_script, convert_script, space_words
from tritone.engine.text.numbers import write_numbers
from tritone.engine.text.punctuation import Punctuator, without_capitals
from tritone.engine.text.words import Word, join_words
from tritone_common.transcript.text import through_last_word, units
from tritone_common.transcript.written.settled import settled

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

    def partial(
        self, words: list[Word], stable_words: int, language: str | None, itn: bool
    ) -> tuple[str, int]:
        """The text of formatted words, and its stable length. That part has a final's figures."""
        text, stable = join_words(words), through_last_word(join_words(words[:stable_words]))
        if not (itn and formats_numbers(language)):
            return text, stable
        stable = settled(text, stable)
        head = [Word(unit) for unit in units(text[:stable])]
        written = join_words(Formatter().format(head, language, itn, final=True))  # adds no marks
        return written + text[stable:], len(written)


def _spoken(language: str | None) -> str | None:
    return language and language.split("-")[0].lower()
