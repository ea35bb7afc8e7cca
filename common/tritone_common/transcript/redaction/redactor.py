"""Masks a call's events, with all its channels read in the order in which they were spoken."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import fields, replace
from itertools import islice

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import EagerFinal, Word
from tritone_common.protocol.node_protocol import NodeEagerFinal, NodeFinal, NodePartial
from tritone_common.protocol.options import Options
from tritone_common.transcript.redaction.runs import CallMemory
from tritone_common.transcript.redaction.utterance import Utterance, with_masks
from tritone_common.transcript.text import through_last_word, units

LANGUAGES = (None, "en", "zh")  # None is of a model that does not say
_WORDS_TO_TRUST_A_LANGUAGE = 8
_UNSURE_WORDS = 2
_LATER = 1e12  # seconds, for a partial, which comes after all finals


def check_language(language: str | None) -> None:
    if language not in LANGUAGES:
        raise invalid_argument(f"redact knows only English and Mandarin, not {language!r}")


class Redactor:
    """`add` each channel's finals in their order, and take them back as they are `decided`.

    A final with a number in it waits until the other channels have been heard up to that number.
    So its masks do not depend on which channel's finals come first.
    """

    def __init__(self, options: Options, memory: CallMemory) -> None:
        self._classes, self.memory = options.redact, memory
        self._hotwords: set[str] = set()
        self.favour(options)
        self.channels = 1
        self._heard = defaultdict[int, float](float)  # no word before it is to come
        self._unread = defaultdict[int, deque[Utterance]](deque)
        self._ungiven = defaultdict[int, deque[Utterance]](deque)

    def favour(self, options: Options) -> None:
        """Take note of the stream's hotwords, which a model may write in a digit's place."""
        for hotword in options.hotwords:
            self._hotwords.update(re.findall(r"\w+", hotword.phrase.lower()))

    def is_holding(self, channel: int) -> bool:
        return bool(self._ungiven[channel])

    def can_hand_over(self, seconds: float) -> bool:
        """Whether a stream that began at this time would mask all that this one would."""
        is_quiet = all(self._heard[each] >= seconds for each in range(self.channels))
        return is_quiet and not (self.memory.is_in_a_number or any(self._unread.values()))

    def add(self, final: NodeFinal) -> None:
        """Raises `invalid_argument` if the speech is clearly in another language."""
        is_long = len(units(final.text)) >= _WORDS_TO_TRUST_A_LANGUAGE
        if is_long and not final.language_guessed:
            check_language(final.language)
        utterance = self._utterance(final)
        self._ungiven[final.channel].append(utterance)
        self._unread[final.channel].append(utterance)

    def advance(self, channel: int, seconds: float) -> None:
        """No word of the channel's later finals begins before this time."""
        self._heard[channel] = seconds

    def decided(self, is_cut: bool = False) -> Iterator[NodeFinal]:
        """With `is_cut`, no channel is owed a final for the audio so far, so none need wait."""
        while utterance := _earliest(self._unread.values()):
            if not (is_cut or self._has_heard(utterance.final.channel, utterance.next_time)):
                break
            utterance.take(self.memory, self._classes)
            yield from self._give(utterance.final.channel)
        for channel in list(self._ungiven):
            yield from self._give(channel)

    def abandon(self) -> Iterator[NodeFinal]:
        """The finals that it holds, when those of another channel may never come."""
        yield from self.decided()
        self._unread.clear()
        for queue in self._ungiven.values():
            while queue:
                queue[0].mask_all(self._any_tag)
                yield queue.popleft().masked()

    def partial(self, partial: NodePartial) -> NodePartial:
        """It ends before digits whose fate is still open."""
        # A partial has no confidences, and its last words are the least sure.
        texts = [unit.strip() for unit in units(partial.text)]
        words = [Word(t, confidence=n < len(texts) - _UNSURE_WORDS) for n, t in enumerate(texts)]
        utterance, memory = self._tried(
            NodeFinal(partial.channel, 0, partial.text, _LATER, _LATER, words=tuple(words))
        )
        # On another channel, the cue for any number may be in a segment that is still open.
        stop = utterance.undecided_from(memory.open_runs if self.channels == 1 else None)
        stop = stop if partial.heard_language in LANGUAGES else 0
        masks = utterance.masks()
        text = with_masks(partial.text, masks, 0, stop).strip()
        tokens = partial.tokens if text == partial.text else partial.tokens and ()
        # A later number may yet mask the last one shown, and a mask that grows may change its tag.
        sure = min(partial.stable, stop, utterance.undecided_from([memory.run.id, memory.row.id]))
        sure = min([sure, *(mask.start for mask in masks if mask.stop >= sure)])
        stable = through_last_word(with_masks(partial.text, masks, 0, sure))
        return replace(partial, text=text, tokens=tokens, stable=stable)

    def eager(self, eager: NodeEagerFinal) -> NodeEagerFinal:
        """As its final will be, if it holds."""
        shared = {each.name: getattr(eager, each.name) for each in fields(EagerFinal)}
        utterance, _ = self._tried(NodeFinal(**shared))
        if any(self._heard[each] <= utterance.last_time for each in self._others(eager.channel)):
            utterance.mask_all(self._any_tag)
        return eager.with_text_of(utterance.masked())

    @property
    def _any_tag(self) -> str:
        return f"[{self._classes[0].upper()}]"

    def _utterance(self, final: NodeFinal) -> Utterance:
        return Utterance(final, self._hotwords, final.language in LANGUAGES or not final.text)

    def _has_heard(self, channel: int, seconds: float) -> bool:
        """Whether all that the other channels said before then is at hand."""
        return all(self._unread[n] or seconds < self._heard[n] for n in self._others(channel))

    def _others(self, channel: int) -> list[int]:
        return [each for each in range(self.channels) if each != channel]

    def _give(self, channel: int) -> Iterator[NodeFinal]:
        queue = self._ungiven[channel]
        while queue and queue[0].is_decided:
            yield queue.popleft().masked()

    def _tried(self, final: NodeFinal) -> tuple[Utterance, CallMemory]:
        """It as it would be read after what is at hand, and what the call would then remember."""
        memory, own = deepcopy(self.memory), self._utterance(final)
        unread = {n: deque(each.copy() for each in queue) for n, queue in self._unread.items()}
        unread.setdefault(final.channel, deque()).append(own)
        while own.next_time < math.inf and (utterance := _earliest(unread.values())):
            utterance.take(memory, self._classes)
        return own, memory


def _earliest(queues: Iterable[deque[Utterance]]) -> Utterance | None:
    """The one whose lexeme is next. Those that have none left are dropped."""
    heads: list[Utterance] = []
    for queue in queues:
        while queue and queue[0].next_time == math.inf:
            queue.popleft()
        heads += islice(queue, 1)
    return min(heads, key=lambda each: (each.next_time, each.final.channel), default=None)
