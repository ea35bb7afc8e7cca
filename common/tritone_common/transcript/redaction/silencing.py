"""A recording without the sound of what its transcript masks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

from more_itertools import map_reduce

from tritone_common.audio.files import ANY_FORMAT
from tritone_common.audio.silencing import Stretch, write_silenced
from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Final
from tritone_common.protocol.options import Redaction

MARGIN_SECONDS = 0.3  # for the error of word times, which is 70 ms on average
ECHO_SECONDS = 1.3  # the latest echo that is muted before a model can hear it and mask it

_MASK = re.compile("|".join(rf"\[{name.upper()}\]" for name in get_args(Redaction)))


def write_redacted(
    source: Path,
    target: Path,
    finals: Sequence[Final],
    settings: Mapping[str, Any],
    duration: float,
    declared: AudioFormat = ANY_FORMAT,
) -> None:
    """Takes all the finals of a stream that ended well, its `settings` and its `duration`."""
    if not settings.get("redact"):
        raise invalid_argument("nothing was masked, so the audio would not be redacted")
    write_silenced(
        source, target, lambda n: list(silences(finals, settings, n)), duration, declared
    )


def silences(
    finals: Iterable[Final], settings: Mapping[str, Any], channel: int
) -> Iterator[Stretch]:
    """What to silence in one channel of the recording. They may overlap."""
    has_times = settings.get("task") != "translate"  # a translation has its own order of words
    in_order = sorted((final for final in finals if final.text), key=attrgetter("start"))
    for speaking, own in map_reduce(in_order, attrgetter("channel")).items():
        is_echo = bool(settings.get("split_channels")) and speaking != channel
        stretches = [stretch for final in own for stretch in _masked(final, has_times)]
        if not is_echo:
            stretches += _pauses_in_numbers(own)
        for start, end in stretches:
            yield Stretch(start - MARGIN_SECONDS, end + MARGIN_SECONDS + ECHO_SECONDS * is_echo)


def _masked(final: Final, has_times: bool) -> Iterator[Stretch]:
    """Each reaches the words beside it, since a digit that the model dropped has no time."""
    if not (masks := len(_MASK.findall(final.text))):
        return
    starts = [word.start for word in final.words if word.start is not None]
    ends = [word.end for word in final.words if word.end is not None]
    timed = sum(len(_MASK.findall(word.word)) for word in final.words)
    if not (has_times and timed >= masks and len(starts) == len(ends) == len(final.words)):
        yield Stretch(min([final.start, *starts]), max([final.end, *ends]))
        return
    befores, afters = [final.start, *ends], [*starts[1:], final.end]
    for index, word in enumerate(final.words):
        if _MASK.search(word.word):
            yield Stretch(min(befores[index], starts[index]), max(afters[index], ends[index]))


def _pauses_in_numbers(finals: Sequence[Final]) -> Iterator[Stretch]:
    """A lone digit between two groups may have given no text."""
    for before, after in pairwise(finals):
        if _MASK.search(before.text.split()[-1]) and _MASK.match(after.text):
            yield Stretch(before.end, after.start)
