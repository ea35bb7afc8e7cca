"""Where in a final the speaker may change, and the finals that result when it does."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tritone_common.protocol.events import word_bounds
from tritone_common.protocol.node_protocol import NodeFinal, Window
from tritone_common.transcript.text import bare, ends_sentence, is_abbreviation

# In units of similarity: how much better another speaker must fit.
_BETWEEN_FINALS, _BETWEEN_SENTENCES, IN_A_SENTENCE = 0.01, 0.025, 0.05
_PAUSE_SECONDS = 0.5


def switch_costs(final: NodeFinal) -> Iterator[float]:
    """For each window, the cost of another speaker than the one before it."""
    windows = final.windows or ()
    last_words = dict(zip(_window_of_each_word(final), final.words, strict=False))
    if windows:
        yield _BETWEEN_FINALS
    for index, (before, window) in enumerate(pairwise(windows)):
        is_break = index in last_words and ends_sentence(last_words[index].word)
        is_break |= window.start - before.end > _PAUSE_SECONDS
        yield _BETWEEN_SENTENCES if is_break else IN_A_SENTENCE


def split_by_speaker(final: NodeFinal, labels: Sequence[int]) -> list[NodeFinal]:
    """`labels` are those of its windows. Without word times, it goes whole to the commonest."""
    if not labels:
        return [final]
    speakers, bounds = [labels[index] for index in _window_of_each_word(final)], word_bounds(final)
    if not (speakers and bounds):
        return [_spoken_by(final, Counter(labels).most_common(1)[0][0])]
    for index in reversed(range(len(speakers) - 1)):  # a title goes with its name
        if is_abbreviation(word := final.words[index].word) and len(bare(word)) > 1:
            speakers[index] = speakers[index + 1]
    changes = [index for index in range(1, len(speakers)) if speakers[index] != speakers[index - 1]]
    characters = [0, *(bounds[index][0] for index in changes), len(final.text)]
    times = [final.words[index].start or 0 for index in changes]
    parts = []
    for turn, (first, stop) in enumerate(pairwise([0, *changes, len(speakers)])):
        words, is_last = final.words[first:stop], stop == len(speakers)
        part = replace(
            final,
            text=final.text[characters[turn] : characters[turn + 1]].strip(),
            start=times[turn - 1] if turn else final.start,
            end=final.end if is_last else words[-1].end or times[turn],
            reason=final.reason if is_last else "speaker",
            words=words,
            tokens=final.tokens
            and tuple(
                each for each in final.tokens if bisect_right(times, each.start or 0) == turn
            ),
        )
        parts.append(_spoken_by(part, speakers[first]))
    return parts


def _window_of_each_word(final: NodeFinal) -> list[int]:
    """Empty if the words have no times."""
    windows: Sequence[Window] = final.windows or ()
    borders = [(before.end + after.start) / 2 for before, after in pairwise(windows)]
    middles = [(w.start + (w.end or w.start)) / 2 for w in final.words if w.start is not None]
    return [bisect_right(borders, each) for each in middles if len(middles) == len(final.words)]


def _spoken_by(final: NodeFinal, speaker: int) -> NodeFinal:
    words = tuple(replace(word, speaker=speaker) for word in final.words)
    return replace(final, speaker=speaker, words=words, windows=None)
