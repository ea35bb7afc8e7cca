"""What a file's name says about its audio."""

import os
from dataclasses import replace

from tritone_common.protocol.audio_format import CODEC_RATES, AudioFormat

_WITH_HEADER = """3gp aac ac3 aif aifc aiff amr asf au avi awb caf flac flv m2ts m4a m4b m4v mka mkv
mov mp2 mp3 mp4 mpeg mpg mts oga ogg ogv opus rf64 sph spx w64 wav wav16 wav49 webm wma wmv wv"""
_SLN_RATES = (12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000)

# As Asterisk and FreeSWITCH name them. Not .raw or .pcm, which programs use for any format.
HEADERLESS = {
    **dict.fromkeys(["ulaw", "mulaw", "ul", "ulw", "mu", "pcmu"], AudioFormat("mulaw", 8_000)),
    **dict.fromkeys(["alaw", "al", "alw", "pcma"], AudioFormat("alaw", 8_000)),
    **dict.fromkeys(["sln", "slin"], AudioFormat("s16le", 8_000)),
    **{f"sln{rate // 1000}": AudioFormat("s16le", rate) for rate in _SLN_RATES},
    **{codec: AudioFormat(codec) for codec in CODEC_RATES},
}

Name = str | os.PathLike[str]


def is_media(name: Name) -> bool:
    """For choosing among a folder's files."""
    return is_headerless(name) or _suffix(name) in _WITH_HEADER.split()


def is_headerless(name: Name) -> bool:
    return _suffix(name) in HEADERLESS


def named_format(name: Name, declared: AudioFormat) -> AudioFormat:
    """The name stands in for a declared encoding. As with that, a header still overrules it."""
    if declared.encoding != "auto" or not is_headerless(name):
        return declared
    return replace(HEADERLESS[_suffix(name)], split_channels=declared.split_channels)


def _suffix(name: Name) -> str:
    _, dot, suffix = os.fspath(name).rpartition(".")
    return suffix.lower() if dot else ""
