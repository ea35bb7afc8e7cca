"""A file or recording of the page as WAV, with its masked stretches silenced."""

import contextlib
import math
import re
import struct
from collections.abc import Generator, Iterator, Sequence
from typing import BinaryIO

import msgspec
from msgspec import Struct

from tritone_common.audio import SAMPLE_RATE, AudioFormat, Samples
from tritone_common.audio.files import AudioFile
from tritone_common.audio.names import named_format
from tritone_common.audio.pcm import to_s16le
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Final
from tritone_gateway.page.exports import Segment

MAX_WAV_BYTES = 2**31  # 18 hours of one channel; some players take no more

_TAG = re.compile(r"\[(PCI|SSN|NUMBERS)\]")
_MARGIN_SECONDS = 0.3
_ECHO_SECONDS = 1.28
_BLOCK_SAMPLES = 10 * SAMPLE_RATE
_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")


class _Masks(Struct, rename="camel"):
    finals: list[Segment]
    is_split: bool


def masked_wav(file: BinaryIO, name: str, request: str) -> Generator[bytes, None, None]:
    """It blocks. All the audio is decoded once before the header, so a bad file gives no byte."""
    try:
        masks = msgspec.json.decode(request, type=_Masks)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise invalid_argument(f"the masks cannot be read: {error}") from None
    format = named_format(name, AudioFormat("auto", split_channels=masks.is_split))
    size, channels = 0, 1
    for block in _blocks(file, format):
        size, channels = size + 2 * block.size, block.shape[1]
        if size > MAX_WAV_BYTES:
            raise TritoneError("too_large", f"masked audio may take {MAX_WAV_BYTES >> 30} GiB")
    layout = 16, 1, channels, SAMPLE_RATE, 2 * channels * SAMPLE_RATE, 2 * channels, 16
    yield _HEADER.pack(b"RIFF", 36 + size, b"WAVEfmt ", *layout, b"data", size)

    stretches = [s for each in masks.finals for s in _stretches(each.to_final(), masks.is_split)]
    yield from map(to_s16le, _silenced(_blocks(file, format), stretches))


def _blocks(file: BinaryIO, format: AudioFormat) -> Iterator[Samples]:
    file.seek(0)
    with contextlib.closing(AudioFile(file, format)) as audio:
        yield from audio.in_blocks_of(_BLOCK_SAMPLES)


def _stretches(final: Final, is_split: bool) -> Iterator[tuple[float, float]]:
    """Word times err, so a stretch reaches from the word before a tag to the one after it."""
    words, after = final.words, _MARGIN_SECONDS + _ECHO_SECONDS * is_split
    tagged = [index for index, word in enumerate(words) if _TAG.search(word.word)]
    if _TAG.search(final.text) and (not tagged or any(word.start is None for word in words)):
        yield final.start - _MARGIN_SECONDS, final.end + after
        return
    starts = [*(word.start or 0 for word in words), final.end]
    ends = [final.start, *(word.end or word.start or 0 for word in words)]
    for index in tagged:
        start, end = min(ends[index], starts[index]), max(ends[index + 1], starts[index + 1])
        yield start - _MARGIN_SECONDS, end + after


def _silenced(
    blocks: Iterator[Samples], stretches: Sequence[tuple[float, float]]
) -> Iterator[Samples]:
    given = 0
    for block in blocks:
        for start, end in stretches:
            first, stop = math.floor(start * SAMPLE_RATE), math.ceil(end * SAMPLE_RATE)
            block[max(0, first - given) : max(0, stop - given)] = 0
        given += len(block)
        yield block
