"""Applies masks to events: to their text, words and tokens."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import fields, replace

from more_itertools import split_when

from tritone_common.errors import invalid_argument
from tritone_common.events import EagerFinal, Word, word_bounds
from tritone_common.node_protocol import NodeEagerFinal, NodeFinal, NodePartial
from tritone_common.redaction.runs import Mask, Run
from tritone_common.text import units

LANGUAGES = (None, "en", "zh")  # None is of a model that does not say
_WORDS_TO_TRUST_A_LANGUAGE = 8


def check_language(language: str | None) -> None:
    if language not in LANGUAGES:
        raise invalid_argument(f"redact knows only English and Mandarin, not {language!r}")


class Redactor:
    """For one channel, whose events it must see in order."""

    def __init__(self, classes: Collection[str], run: Run) -> None:
        self._classes, self.run = classes, run

    def partial(self, partial: NodePartial) -> NodePartial:
        """It ends before digits whose fate is still open."""
        masks, undecided = copy(self.run).read(partial.text, self._classes)
        stop = undecided if partial.heard_language in LANGUAGES else 0
        text = _masked(partial.text, masks, 0, len(partial.text) if stop is None else stop).strip()
        tokens = partial.tokens if text == partial.text else partial.tokens and ()
        return replace(partial, text=text, tokens=tokens, source={})

    def eager(self, eager: NodeEagerFinal) -> NodeEagerFinal:
        """As its final will be, if it holds."""
        shared = {each.name: getattr(eager, each.name) for each in fields(EagerFinal)}
        final = NodeFinal(**shared, language_guessed=True)
        return eager.reading(Redactor(self._classes, copy(self.run)).final(final))

    def final(self, final: NodeFinal) -> NodeFinal:
        """Raises `invalid_argument` if the speech is clearly in another language."""
        if final.language in LANGUAGES or not final.text:
            masks, _ = self.run.read(final.text, self._classes)
        else:
            if not final.language_guessed and len(units(final.text)) >= _WORDS_TO_TRUST_A_LANGUAGE:
                check_language(final.language)
            masks = [Mask(0, len(final.text), self.run.take_for_digits(self._classes))]
        # The node's own JSON may have fields that this release does not know, with text in them.
        final = replace(final, source={})
        if not masks:
            return final
        text, words = _masked(final.text, masks, 0, len(final.text)), tuple(_words(final, masks))
        # Tokens spell the text before its formatting, so none can be matched to a mask for sure.
        return replace(final, text=text, words=words, tokens=final.tokens and ())


def _masked(text: str, masks: Sequence[Mask], start: int, stop: int) -> str:
    parts = []
    for mask in masks:
        if mask.stop > start and mask.start < stop:
            parts += [text[start : mask.start], mask.tag]
            start = mask.stop
    return "".join([*parts, text[start:stop]])


def _words(final: NodeFinal, masks: Sequence[Mask]) -> Iterator[Word]:
    """Those under one mask become one."""
    bounds = word_bounds(final)

    def are_apart(before: int, after: int) -> bool:
        return not any(m.start < bounds[before][1] and bounds[after][0] < m.stop for m in masks)

    for indexes in split_when(range(len(bounds)), are_apart):
        first, last = final.words[indexes[0]], final.words[indexes[-1]]
        text = _masked(final.text, masks, bounds[indexes[0]][0], bounds[indexes[-1]][1])
        yield replace(first, word=text, end=last.end)
