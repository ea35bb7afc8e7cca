"""Writes audio in the formats that people have it in."""

import io
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soxr

from tritone_common.audio.pcm import to_s16le

RATE = 16_000


class Unseekable:
    """Cannot seek, so a muxer writes as it does for a live stream."""

    def __init__(self):
        self.buffer = io.BytesIO()
        self.write = self.buffer.write


def warble(seconds=2.0):
    """A rising tone: any shift in time or rate shows as a large error."""
    time = np.arange(round(seconds * RATE)) / RATE
    return (0.4 * np.sin(2 * np.pi * (200 + 150 * time) * time)).astype(np.float32)


def encode(
    samples, muxer, codec, rate=RATE, layout="mono", *, live=False, video=None, skip=(), **options
):
    """`samples` is [samples] or [channels, samples] at 16 kHz. `skip` lists packets to lose."""
    channels = av.AudioLayout(layout).nb_channels
    samples = np.broadcast_to(samples, (channels, samples.shape[-1]))
    resampled = np.ascontiguousarray(soxr.resample(samples.T.copy(), RATE, rate))
    target = Unseekable() if live else io.BytesIO()
    with av.open(target, "w", format=muxer, container_options=options) as container:
        pictures = video and container.add_stream(video, rate=25, width=64, height=48)
        track = container.add_stream(codec, rate=rate, layout=layout, options={"strict": "-2"})
        if codec in ("aac", "libmp3lame", "libopus", "mp2", "wmav2"):
            track.bit_rate = 48_000 * channels
        step, packets = rate // 25, 0
        for index, start in enumerate(range(0, len(resampled), step)):
            if pictures:
                picture = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
                picture.pts = index
                container.mux(pictures.encode(picture))
            block = resampled[start : start + step].reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(block, "flt", layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
            for packet in track.encode(frame):
                if (packets := packets + 1) not in skip:
                    container.mux(packet)
        for stream in container.streams:
            container.mux(stream.encode(None))
    return (target.buffer if live else target).getvalue()


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)


def wav(samples, *, length=None, before=b"", after=b"", rate=RATE, channels=1):
    audio = to_s16le(samples)
    layout = chunk(b"fmt ", struct.pack("<HHIIHH", 1, channels, rate, 2 * rate % 2**32, 2, 16))
    data = b"data" + struct.pack("<I", len(audio) if length is None else length) + audio
    return chunk(b"RIFF", b"WAVE" + before + layout + before + data + after)


def frames_of(samples, size=320):
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def with_id3(data, size=40_000):
    return (
        b"ID3\3\0\0" + bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0)) + bytes(size) + data
    )


LOSSLESS = {
    "wav-16": lambda s: encode(s, "wav", "pcm_s16le"),
    "wav-24-extensible": lambda s: encode(s, "wav", "pcm_s24le", 48_000, "stereo"),
    "wav-32": lambda s: encode(s, "wav", "pcm_s32le", 44_100),
    "wav-float": lambda s: encode(s, "wav", "pcm_f32le", 22_050),
    "wav-double": lambda s: encode(s, "wav", "pcm_f64le"),
    "wav-192k": lambda s: encode(s, "wav", "pcm_s16le", 192_000),
    "wav-5.1": lambda s: encode(s, "wav", "pcm_s16le", layout="5.1"),
    "wav-rf64": lambda s: encode(s, "wav", "pcm_s16le", rf64="always"),
    "wav-length-0": lambda s: wav(s, length=0),
    "wav-length-minus-1": lambda s: encode(s, "wav", "pcm_s16le", live=True),
    "wav-length-of-first-write": lambda s: wav(s, length=640),
    "wav-extra-chunks": lambda s: wav(
        s, before=chunk(b"JUNK", b"odd"), after=chunk(b"LIST", b"\x7f" * 999)
    ),
    "wav-after-wav": lambda s: wav(s[:5000]) + wav(s[5000:]),
    "wav-before-every-frame": lambda s: b"".join(wav(f, length=0) for f in frames_of(s)),
    "flac": lambda s: encode(s, "flac", "flac"),
    "flac-live": lambda s: encode(s, "flac", "flac", 44_100, "stereo", live=True),
    "flac-id3": lambda s: with_id3(encode(s, "flac", "flac")),
    "ogg-flac": lambda s: encode(s, "ogg", "flac"),
    "m4a-alac": lambda s: encode(s, "ipod", "alac"),
    "aiff": lambda s: encode(s, "aiff", "pcm_s16be"),
    "caf": lambda s: encode(s, "caf", "pcm_s16le"),
    "au": lambda s: encode(s, "au", "pcm_s16be"),
    "w64": lambda s: encode(s, "w64", "pcm_s16le"),
    "avi-video": lambda s: encode(s, "avi", "pcm_s16le", video="mpeg4"),
}
LOSSY = {
    "wav-8": lambda s: encode(s, "wav", "pcm_u8"),
    "wav-mulaw": lambda s: encode(s, "wav", "pcm_mulaw", 8_000),
    "wav-alaw": lambda s: encode(s, "wav", "pcm_alaw", 8_000),
    "wav-adpcm": lambda s: encode(s, "wav", "adpcm_ima_wav"),
    "mp3": lambda s: encode(s, "mp3", "libmp3lame", 44_100, "stereo"),
    "mp3-live": lambda s: encode(s, "mp3", "libmp3lame", live=True, id3v2_version="0"),
    "ogg-opus": lambda s: encode(s, "ogg", "libopus", 48_000),
    "ogg-vorbis": lambda s: encode(s, "ogg", "vorbis", 44_100, "stereo"),
    "webm-opus": lambda s: encode(s, "webm", "libopus", 48_000),
    "webm-opus-live": lambda s: encode(s, "webm", "libopus", 48_000, live=True),
    "aac": lambda s: encode(s, "adts", "aac", 44_100),
    "aac-7.1": lambda s: encode(s, "mp4", "aac", 48_000, "7.1"),
    "m4a-index-at-end": lambda s: encode(s, "ipod", "aac", 44_100),
    "m4a-fragmented": lambda s: encode(
        s, "mp4", "aac", 48_000, live=True, movflags="empty_moov", frag_duration="200000"
    ),
    "wma": lambda s: encode(s, "asf", "wmav2", 44_100),
    "mp4-video": lambda s: encode(s, "mp4", "aac", 48_000, "stereo", video="libx264"),
    "webm-video": lambda s: encode(s, "webm", "libopus", 48_000, video="libvpx"),
    "ts-video": lambda s: encode(s, "mpegts", "aac", 48_000, video="libx264"),
    "mpg-video": lambda s: encode(s, "mpeg", "mp2", 44_100, video="mpeg1video"),
    "flv-video": lambda s: encode(s, "flv", "aac", 44_100, video="libx264"),
}
FORMATS = LOSSLESS | LOSSY

# By suffix. FFmpeg has no encoder for GSM or G.729, so libgsm and bcg729 made those from `warble`.
HEADERLESS = {
    "ulaw": lambda s: encode(s, "mulaw", "pcm_mulaw", 8_000),
    "alaw": lambda s: encode(s, "alaw", "pcm_alaw", 8_000),
    "sln": lambda s: encode(s, "s16le", "pcm_s16le", 8_000),
    "sln16": lambda s: encode(s, "s16le", "pcm_s16le"),
    "sln44": lambda s: encode(s, "s16le", "pcm_s16le", 44_100),
    "g722": lambda s: encode(s, "g722", "g722"),
    "gsm": lambda _: (Path(__file__).parent / "warble.gsm").read_bytes(),
    "g729": lambda _: (Path(__file__).parent / "warble.g729").read_bytes(),
}
