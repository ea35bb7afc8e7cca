"""A file or recording of the page as WAV, with its masked stretches silenced."""

import contextlib
import shutil
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta, Struct

from tritone_common.audio.files import AudioFile
from tritone_common.audio.names import is_headerless
from tritone_common.audio.silencing import Stretch, write_silenced
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.transcript.redaction.silencing import silences
from tritone_gateway.page.exports import MAX_SEGMENTS, Segment

MAX_WAV_BYTES = 4 << 30  # six hours of stereo at 48 kHz

_Finals = Annotated[list[Segment], Meta(max_length=MAX_SEGMENTS)]


class _Masks(Struct):
    heard: _Finals
    corrected: _Finals
    duration: float
    task: str
    split_channels: bool

    def silences(self, channel: int) -> list[Stretch]:
        """A tag that the user has deleted still counts, and so does one that they have typed."""
        settings = {"task": self.task, "split_channels": self.split_channels}
        return [
            stretch
            for finals in (self.heard, self.corrected)
            for stretch in silences(map(Segment.to_final, finals), settings, channel)
        ]


def write_masked(upload: BinaryIO, name: str, request: str, folder: Path) -> Path:
    """It blocks. `name` is the upload's, and the result lies in `folder`."""
    try:
        masks = msgspec.json.decode(request, type=_Masks)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise invalid_argument(f"the masks cannot be read: {error}") from None
    suffix = name.rpartition(".")[2] if is_headerless(name) else "audio"
    source, target = folder / f"source.{suffix}", folder / "masked.wav"
    with source.open("wb") as copy:
        upload.seek(0)
        shutil.copyfileobj(upload, copy)
    _check_size(source)
    write_silenced(source, target, masks.silences, masks.duration)
    return target


def _check_size(source: Path) -> None:
    """A small file may hold days of silence, and only decoding it tells."""
    seconds, bytes_a_second = 0.0, 0
    with contextlib.closing(AudioFile(source)) as audio:
        for samples, rate in audio.blocks():
            bytes_a_second = bytes_a_second or 2 * rate * samples.shape[1]  # the WAV keeps to it
            seconds += len(samples) / rate
            if seconds * bytes_a_second > MAX_WAV_BYTES:
                raise TritoneError("too_large", f"masked audio may take {MAX_WAV_BYTES >> 30} GiB")
