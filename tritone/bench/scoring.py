"""Word and character error rates, after the normalisation that Whisper's authors use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from tritone.bench.errors import needing_extra

with needing_extra():
    import jiwer
    import opencc
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

_CHINESE = frozenset({"zh", "cmn", "yue"})
_WRITTEN_WITHOUT_SPACES = _CHINESE | {"ja", "th", "lo", "my", "km", "bo"}


@dataclass(frozen=True)
class ErrorRate:
    errors: int  # substitutions, deletions and insertions
    length: int  # of the references
    unit: str  # "word" or "character"

    @property
    def percent(self) -> float:
        """With no reference at all, each invented unit counts as 100."""
        return 100 * self.errors / max(self.length, 1)

    @property
    def name(self) -> str:
        return "WER" if self.unit == "word" else "CER"

    def __str__(self) -> str:
        return f"{self.name} {self.percent:.2f}% ({self.errors} in {self.length} {self.unit}s)"


def error_rate(
    references: Iterable[str], hypotheses: Iterable[str], language: str = "en"
) -> ErrorRate:
    """Over the whole corpus, so a long utterance weighs more than a short one."""
    by_character = primary_tag(language) in _WRITTEN_WITHOUT_SPACES
    errors = length = 0
    for pair in zip(references, hypotheses, strict=True):
        texts = [normalize(text, language) for text in pair]
        reference, hypothesis = (" ".join(text) if by_character else text for text in texts)
        length += len(reference.split())
        edits = jiwer.process_words(reference, hypothesis)
        errors += edits.substitutions + edits.deletions + edits.insertions
    return ErrorRate(errors, length, "character" if by_character else "word")


def normalize(text: str, language: str = "en") -> str:
    """Without case or punctuation. Chinese comes out simplified, and with no spaces."""
    tag = primary_tag(language)
    words = _normalizer(tag)(text).split()
    return ("" if tag in _WRITTEN_WITHOUT_SPACES else " ").join(words)


def primary_tag(language: str) -> str:
    """zh for zh-TW."""
    return language.replace("_", "-").split("-")[0].lower()


@cache
def _normalizer(tag: str) -> Callable[[str], str]:
    # Marks are kept, or Indic and Thai words would lose their vowels.
    plain: Callable[[str], str] = (
        EnglishTextNormalizer() if tag == "en" else BasicTextNormalizer(preserve_marks=True)
    )
    if tag not in _CHINESE:
        return plain
    simplifier = opencc.OpenCC("t2s")
    return lambda text: plain(simplifier.convert(text))
