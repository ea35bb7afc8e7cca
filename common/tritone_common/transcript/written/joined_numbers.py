"""In a recording, the finals across which one number is read become one final."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.transcript.text import joined
from tritone_common.transcript.written import digit_strings

LONGEST_PAUSE_SECONDS = 3.0  # within a number
_MOST_FINALS = 32


class NumberJoiner:
    """For one channel. It holds a final that ends in a number until it knows what follows."""

    def __init__(self) -> None:
        self.held: list[NodeFinal] = []
        self.removed = 0  # segments

    def add(self, final: NodeFinal) -> list[NodeFinal]:
        """The finals that are now decided."""
        goes_on = not final.text or digit_strings.begins_with_a_number(final.text)
        given = self.advance(final.start) if goes_on else self.flush()
        self.held.append(final)
        is_open = final.language in (None, "en") or not final.text
        is_open &= digit_strings.ends_in_a_number(joined(each.text for each in self.held))
        return given if is_open and len(self.held) < _MOST_FINALS else given + self.flush()

    def advance(self, seconds: float) -> list[NodeFinal]:
        """No later final begins before this time."""
        last_word = max((each.end for each in self.held if each.text), default=seconds)
        return self.flush() if seconds - last_word > LONGEST_PAUSE_SECONDS else []

    def flush(self) -> list[NodeFinal]:
        held, self.held, given = self.held, [], []
        for finals in _by_number(held):
            final = _as_one(finals) if len(finals) > 1 else finals[0]
            given.append(replace(final, segment=final.segment - self.removed))
            self.removed += len(finals) - 1
        return given


def _by_number(finals: Sequence[NodeFinal]) -> Iterator[Sequence[NodeFinal]]:
    while finals:
        count = next(n for n in range(len(finals), 0, -1) if n == 1 or _is_one_number(finals[:n]))
        yield finals[:count]
        finals = finals[count:]


def _is_one_number(finals: Sequence[NodeFinal]) -> bool:
    texts = [each.text for each in finals if each.text]
    joints = list(accumulate(len(text) + 1 for text in texts[:-1]))
    return bool(finals[0].text and finals[-1].text) and any(
        each.start < joints[0] and joints[-1] < each.stop
        for each in digit_strings.rewrites(" ".join(texts))
    )


def _as_one(finals: Sequence[NodeFinal]) -> NodeFinal:
    first, last = finals[0], finals[-1]
    return replace(
        last,
        segment=first.segment,
        text=joined(each.text for each in finals),
        start=first.start,
        words=tuple(word for each in finals for word in each.words),
        tokens=first.tokens and tuple(token for each in finals for token in each.tokens or ()),
        samples=(first.samples[0], last.samples[1]),
        windows=tuple(window for each in finals for window in each.windows or ()) or None,
        awaits_forms=True,
    )
