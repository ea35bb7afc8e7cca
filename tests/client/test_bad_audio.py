import asyncio
import contextlib
import io
import random
from functools import partial

import av
import numpy as np
import pytest

from tests.client.decoding import decode
from tests.client.recordings import FORMATS, encode, warble, wav, with_id3
from tritone_common.audio import AudioError, spool
from tritone_common.audio.files import AudioFile

TONE = warble()


def from_disk(data):
    with contextlib.closing(AudioFile(io.BytesIO(data))) as file:
        return list(file)


def half_of(name):
    data = FORMATS[name](TONE)
    return data[: len(data) // 2]


def silent_film():
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        pictures = container.add_stream("mpeg4", rate=25, width=64, height=48)
        container.mux(pictures.encode(av.VideoFrame(64, 48, "yuv420p")) + pictures.encode(None))
    return file.getvalue()


BAD_FILES = {
    "empty": (lambda: b"", "empty"),
    "text": (lambda: b"Dear diary, nothing happened.", "not audio"),
    "picture": (lambda: b"\x89PNG\r\n\x1a\n" + bytes(99), "not audio"),
    "video without sound": (silent_film, "no audio track"),
    "half a header": (lambda: wav(TONE)[:30], "truncated"),
    "only a header": (lambda: wav(TONE[:0]), "no audio"),
    "half a wav": (lambda: half_of("wav-16"), "holds 1.0 s of 2.0 s"),
    "half a flac": (lambda: half_of("flac"), "truncated"),
    **{
        f"half of {name}": (partial(half_of, name), r"holds \d\.\d s of \d\.\d s")
        for name in ("au", "caf", "w64", "wav-adpcm", "wma", "avi-video", "flv-video")
    },
    "half an mp3": (lambda: half_of("mp3"), r"holds (0\.9|1\.0) s of 2\.0 s"),
    "half an mp3 behind two tags": (lambda: with_id3(half_of("mp3")), r"s of 2\.0 s"),
    "half a webm": (lambda: half_of("webm-opus"), "truncated"),
    "an m4a without its index": (lambda: half_of("m4a-index-at-end"), "truncated"),
    "nan": (lambda: encode(TONE * np.nan, "wav", "pcm_f32le"), "NaN"),
    "a rate of 1": (lambda: wav(TONE, rate=1), "sample_rate must be"),
    "a rate of 4 GHz": (lambda: wav(TONE, rate=2**32 - 1), "sample_rate must be"),
    "no channels": (lambda: wav(TONE, channels=0), "channels must be"),
}


@pytest.mark.parametrize("name", BAD_FILES)
async def test_a_bad_file_is_refused_with_its_cause(name):
    make, cause = BAD_FILES[name]
    with pytest.raises(AudioError, match=cause):
        await decode([make()], whole_file=True)
    with pytest.raises(AudioError, match=cause):
        from_disk(make())


@pytest.mark.parametrize("rate", [8_000, 22_050, 48_000])
@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_an_mp3_of_any_version_is_whole_or_reported(rate, layout):
    data = encode(TONE, "mp3", "libmp3lame", rate, layout)
    assert sum(map(len, from_disk(data))) == pytest.approx(len(TONE), abs=2)
    with pytest.raises(AudioError, match="truncated"):
        from_disk(data[: len(data) * 3 // 4])


@pytest.mark.parametrize(
    ("muxer", "codec"),
    [(each, "pcm_s16le") for each in ("caf", "avi")]
    + [("au", "pcm_s16be"), ("wav", "adpcm_ima_wav"), ("asf", "wmav2"), ("flv", "aac")],
)
async def test_a_file_that_was_written_to_a_pipe_promises_nothing(muxer, codec):
    data = encode(TONE, muxer, codec, live=True)
    assert (await decode([data], whole_file=True)).size > 0.9 * len(TONE)


@pytest.mark.parametrize("name", ["wav-16", "flac", "webm-opus", "mp3", "m4a-fragmented"])
async def test_a_live_stream_may_stop_anywhere(name):
    assert (await decode([half_of(name)])).size > len(TONE) / 8


@pytest.mark.parametrize(
    "script",
    ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n"],
)
@pytest.mark.parametrize("disguise", [b"", b"ID3\3\0\0\0\0\0\0"])
async def test_a_file_named_inside_is_not_read(script, disguise, tmp_path, monkeypatch):
    (tmp_path / "secret.mp3").write_bytes(FORMATS["mp3"](TONE))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AudioError):
        await decode([disguise + script.format("secret.mp3").encode()], whole_file=True)


async def test_a_file_that_must_be_spooled_has_a_limit(monkeypatch):
    monkeypatch.setattr(spool, "MAX_SPOOL_MIB", 1)
    with pytest.raises(AudioError, match="no room") as raised:
        await decode([FORMATS["m4a-index-at-end"](TONE) + bytes(2**21)])
    assert raised.value.code == "too_large"


async def test_such_a_file_is_refused_as_soon_as_its_header_tells_its_size():
    head = b"\0\0\0\x10ftypisom\0\0\0\0" + b"\0\0\0\1mdat" + (5 << 30).to_bytes(8)
    with pytest.raises(AudioError, match="no room for more than 4096 MiB"):
        await decode([head])


async def test_a_small_file_may_be_sent_again_when_others_have_filled_the_spool(monkeypatch):
    monkeypatch.setattr(spool, "MAX_TOTAL_SPOOL_MIB", 0)
    with pytest.raises(AudioError, match="other files") as raised:
        await decode([FORMATS["m4a-index-at-end"](TONE)])
    assert raised.value.code == "overloaded"


async def test_a_full_temporary_folder_is_an_overload(monkeypatch):
    monkeypatch.setattr(spool.tempfile, "TemporaryFile", partial(open, "/dev/full", "w+b"))
    with pytest.raises(AudioError, match="temporary folder has no room") as raised:
        await decode([FORMATS["m4a-index-at-end"](TONE)])
    assert raised.value.code == "overloaded"


@pytest.mark.parametrize("name", FORMATS)
async def test_audio_past_the_longest_length_is_refused(name):
    data = FORMATS[name](warble(6))
    frames = [data[first : first + 4000] for first in range(0, len(data), 4000)]
    with pytest.raises(AudioError, match="the audio is longer than") as raised:
        await decode(frames, whole_file=True, longest=1)
    assert raised.value.code == "too_large"


@pytest.mark.parametrize("name", FORMATS)
async def test_damage_gives_audio_or_an_audio_error(name):
    original, chance = FORMATS[name](TONE[:4000]), random.Random(name)
    for _ in range(6):
        data = bytearray(original)
        for _ in range(chance.choice([1, 4, 30])):
            data[chance.randrange(min(len(data), chance.choice([80, 10**6])))] = chance.randrange(
                256
            )
        with contextlib.suppress(AudioError):
            samples = await asyncio.wait_for(decode([bytes(data)]), 60)
            assert np.abs(samples).max(initial=0) <= 1
