"""Reads a transcript that the page's user may have corrected, and cuts its subtitles."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tritone_common.protocol.audio_format import MAX_CHANNELS
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Final, Word
from tritone_common.transcript.subtitles import named_srt, named_vtt

MAX_BODY_BYTES = 16 << 20
MAX_CHARACTERS = 1_000_000  # about 19 hours of English
MAX_WORDS = 300_000
MAX_SEGMENTS = 50_000

_MOST_NAMES_BYTES = 1 << 16

_Seconds = Annotated[float, Meta(ge=0, le=10_000_000)]
_Text = Annotated[str, Meta(max_length=5_000)]
_Names = dict[int, Annotated[str, Meta(max_length=40)]]


class _Word(Struct):
    word: _Text
    start: _Seconds | None = None
    end: _Seconds | None = None


class Segment(Struct):
    text: _Text
    start: _Seconds
    end: _Seconds
    words: list[_Word] = []
    speaker: int | None = None
    channel: Annotated[int, Meta(ge=0, lt=MAX_CHANNELS)] = 0

    def to_final(self) -> Final:
        words = tuple(Word(each.word, each.start, each.end) for each in self.words)
        text, times = self.text.strip(), (self.start, self.end)
        return Final(self.channel, 0, text, *times, words=words, speaker=self.speaker)


class _Export(Struct):
    format: Literal["srt", "vtt"]
    finals: Annotated[list[Segment], Meta(max_length=MAX_SEGMENTS)]
    names: msgspec.Raw = msgspec.Raw(b"{}")  # of the speakers


def subtitles(body: bytes) -> str:
    if body.count(b"{") > MAX_WORDS:  # before each becomes an object
        raise TritoneError("too_large", f"subtitles may have {MAX_WORDS:,} words")
    try:
        export = msgspec.json.decode(body, type=_Export)
        if len(export.names) > _MOST_NAMES_BYTES:
            raise ValueError("it names too many speakers")
        names = msgspec.json.decode(export.names, type=_Names)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise invalid_argument(f"the transcript cannot be read: {error}") from None
    texts = sum(len(each.text) for each in export.finals)
    words = sum(len(word.word) or 1 for each in export.finals for word in each.words)
    if max(texts, words) > MAX_CHARACTERS:
        raise TritoneError("too_large", f"subtitles may have {MAX_CHARACTERS:,} characters")
    write = named_srt if export.format == "srt" else named_vtt
    return write(map(Segment.to_final, export.finals), names)
