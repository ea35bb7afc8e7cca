"""Tells from its first bytes how audio is to be read.

FFmpeg is never left to guess: it also knows playlists and scripts, which name other files and
URLs. Only the demuxers listed here are ever used.
"""

import re
import struct
from dataclasses import dataclass, field
from functools import partial

from tritone_common.audio import stated_length, wav
from tritone_common.audio.pcm import PcmReader
from tritone_common.audio.stated_length import StatedLength
from tritone_common.protocol.audio_format import CODEC_RATES, AudioError, AudioFormat

MAX_HEADER_BYTES = 2**24  # cover art comes before the audio
_MAX_HEADER_PARTS = 64
_SIGNATURE_BYTES = 12
_GSM_MAGIC = 0xD
_MP3_LOOKAHEAD_BYTES = 256  # FFmpeg steps back over these, and loses a frame if they came apart

# Those that raw samples will not imitate by chance, and so overrule a raw encoding.
_UNMISTAKABLE = {
    rb"(RIFF|RF64|BW64)....WAVE": "wav",
    rb"fLaC[\x00\x80]": "flac",
    rb"OggS\x00": "ogg",
    rb"\x1a\x45\xdf\xa3": "matroska",
    rb"\x00...ftyp": "mov",
    rb"ID3[\x02-\x04]\x00": "id3",
    rb"\.snd\x00": "au",
}
_SIGNATURES = _UNMISTAKABLE | {
    rb"....(moov|mdat|free|wide|skip)": "mov",
    rb"\xff[\xf0\xf1\xf8\xf9]": "aac",
    rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]": "mp3",
    rb"RIFX....WAVE": "wav",
    rb"RIFF....AVI ": "avi",
    rb"riff\x2e\x91\xcf\x11": "w64",
    rb"FORM....AIF[FC]": "aiff",
    rb"caff\x00\x01": "caf",
    rb"#!AMR": "amr",
    rb"NIST_1A": "nistsphere",
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11": "asf",
    rb"FLV\x01": "flv",
    rb"\x00\x00\x01\xba": "mpeg",
    rb"\x47\x40[\x00\x11]": "mpegts",
}


@dataclass(frozen=True)
class Container:
    demuxer: str
    needs_seeking: bool = False  # its index comes after the audio
    stated: StatedLength = field(default_factory=StatedLength)


Reading = PcmReader | wav.WavReader | Container


class _NeedMore(Exception):
    pass


def identify(head: bytes | bytearray, declared: AudioFormat, ended: bool) -> Reading | None:
    """How to read the audio that starts with `head`, or None if it takes more to tell."""
    is_raw = declared.encoding != "auto"
    if len(head) < _SIGNATURE_BYTES and not ended:
        return None
    demuxer = _match(head[:_SIGNATURE_BYTES], _UNMISTAKABLE if is_raw else _SIGNATURES)
    if demuxer is None and declared.encoding in CODEC_RATES:
        return _bare_frames(head, declared.encoding)
    if demuxer is None and is_raw:
        return PcmReader(declared.encoding, declared.sample_rate, declared.channels)
    if demuxer is None:
        raise AudioError(
            "this is not audio in a known format, such as WAV, FLAC, MP3, Ogg, WebM or MP4"
            if head
            else "the file is empty"
        )
    try:
        return _look_inside(head, demuxer)
    except _NeedMore:
        if ended:
            raise AudioError("the file is truncated: it ends inside its header") from None
        return None


def _bare_frames(head: bytes | bytearray, codec: str) -> Container:
    if not head:
        raise AudioError("the file is empty")
    if codec == "gsm" and head[0] >> 4 != _GSM_MAGIC:  # FFmpeg would decode anything, to noise
        raise AudioError("this is not GSM 06.10 audio")
    return Container(codec)


def _match(signature: bytes | bytearray, known: dict[bytes, str]) -> str | None:
    return next((known[each] for each in known if re.match(each, signature, re.DOTALL)), None)


def _look_inside(head: bytes | bytearray, demuxer: str) -> Reading:
    is_wav = demuxer == "wav" and head[:4] in wav.RIFF_TAGS
    if is_wav and (description := wav.describe(_format_chunk(head))):
        return wav.WavReader(*description)
    if demuxer in ("id3", "mp3"):
        first_frame = _behind_tags(head)
        behind = _match(first_frame, _SIGNATURES)
        if behind == "mp3":
            return Container("mp3", stated=stated_length.of_mp3(first_frame))
        return Container(behind if behind in ("aac", "flac") else "mp3")
    if demuxer == "mov":
        return _movie(head)
    stated = stated_length.of_container(demuxer, partial(_part, head))
    return Container(demuxer, demuxer == "caf", stated)


def _behind_tags(head: bytes | bytearray) -> bytes:
    offset = 0
    for _ in range(_MAX_HEADER_PARTS):
        if not (tag := _part(head, offset, 10)).startswith(b"ID3"):
            break
        offset += 10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1]))
    return _part(head, offset, _MP3_LOOKAHEAD_BYTES)


def _format_chunk(head: bytes | bytearray) -> bytes:
    offset = wav.RIFF_HEADER_BYTES
    for _ in range(_MAX_HEADER_PARTS):
        offset += _part(head, offset, 1) == b"\0"  # the padding after an odd length
        name, size = wav.CHUNK_HEADER.unpack(_part(head, offset, wav.CHUNK_HEADER.size))
        offset += wav.CHUNK_HEADER.size
        if name == b"fmt ":
            return _part(head, offset, min(size, 40))
        if name == b"data" or not name.isascii():
            break
        offset += size
    raise AudioError("the WAV header is damaged")


def _movie(head: bytes | bytearray) -> Container:
    offset = 0
    for _ in range(_MAX_HEADER_PARTS):
        size, name = struct.unpack(">I4s", _part(head, offset, 8))
        if name == b"moov":
            return Container("mov")
        if size == 1:  # the true one follows, in 64 bits
            size = int.from_bytes(_part(head, offset + 8, 8))
        offset += size
        if name == b"mdat" or size < 8 or offset > MAX_HEADER_BYTES // 2:
            break
    return Container("mov", needs_seeking=True, stated=StatedLength(size=offset))


def _part(head: bytes | bytearray, offset: int, size: int) -> bytes:
    if offset + size > MAX_HEADER_BYTES:
        raise AudioError(f"the file's header is over {MAX_HEADER_BYTES >> 20} MiB", "too_large")
    if offset + size > len(head):
        raise _NeedMore
    return bytes(head[offset : offset + size])
