"""Raw samples, flushes, live containers and backpressure."""

import asyncio
import itertools
import threading

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.client.decoding import decode, pieces
from tests.client.recordings import FORMATS, RATE, encode, frames_of, warble, wav
from tritone_common.audio import AudioFormat
from tritone_common.audio.decoder import Decoder
from tritone_common.audio.encoder import Encoder
from tritone_common.audio.pcm import to_s16le

TONE = warble()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.sampled_from(["s16le", "mulaw", "alaw"]),
    st.sampled_from([8_000, 11_025, 16_000, 44_100, 192_000]),
    st.integers(1, 3),
    st.lists(st.integers(0, 12_000), max_size=20),
)
def test_frames_may_be_split_anywhere(encoding, sample_rate, channels, cuts):
    data = np.random.default_rng(0).bytes(12_000)
    frames = [data[start:stop] for start, stop in itertools.pairwise([0, *sorted(cuts), None])]
    format = {"encoding": encoding, "sample_rate": sample_rate, "channels": channels}
    whole = asyncio.run(decode([data], **format))
    np.testing.assert_array_equal(asyncio.run(decode(frames, **format)), whole)
    count = len(data) // channels // (2 if encoding == "s16le" else 1)
    assert whole.shape[1] == pytest.approx(count * RATE / sample_rate, abs=1)


@pytest.mark.parametrize("encoding", ["mulaw", "alaw"])
async def test_every_companded_value_is_ffmpegs(encoding):
    codes = bytes(range(256))
    codec = {"mulaw": 1, "alaw": 27}[encoding]
    sun_header = b".snd" + np.array([24, len(codes), codec, RATE, 1], ">u4").tobytes()
    np.testing.assert_array_equal(
        await decode([codes], encoding), await decode([sun_header + codes])
    )


async def test_a_wav_sent_as_raw_samples_is_recognised():
    data = wav(soxr.resample(TONE, RATE, 8_000), rate=8_000)
    np.testing.assert_array_equal(await decode([data[:3], data[3:]], "f32le"), await decode([data]))


# Audio whose bytes spell the beginnings of headers, chunks and tags.
_LOOKALIKES = [b"RIFF\1\2\3\4WAV?", b"abcd\2\0\0\0", b"TAG!", b"\0\0", b"RI", b"\0R", b"BW64"]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from(_LOOKALIKES), max_size=3).map(b"".join), min_size=1),
    st.sampled_from([0, 2**32 - 1, 2**31 - 1, 5_000, None]),
    st.lists(st.integers(0, 600), max_size=30),
)
def test_a_header_may_come_before_every_frame(frames, length, cuts):
    frames = [b"\1\0" * frame.startswith((b"RIFF", b"BW64")) + frame for frame in frames]
    samples = [np.frombuffer(frame, "<i2") / np.float32(2**15) for frame in frames]
    data = b"".join(wav(each, length=length) for each in samples)
    sent = [data[start:stop] for start, stop in itertools.pairwise([0, *sorted(cuts), None])]
    np.testing.assert_array_equal(asyncio.run(decode(sent, "s16le"))[0], np.concatenate(samples))


async def test_a_live_stream_may_stop_inside_a_later_header():
    data = b"".join(wav(frame) for frame in frames_of(TONE))
    assert (await decode([data + data[:30]])).size == len(TONE)


@pytest.mark.parametrize("container", ["wav", "flac"])
async def test_stereo_is_mixed_or_split(container):
    stereo = np.stack([TONE, TONE[::-1]])
    data = encode(
        stereo, container, {"wav": "pcm_s16le", "flac": "flac"}[container], RATE, "stereo"
    )
    np.testing.assert_allclose(await decode([data], split_channels=True), stereo, atol=1e-4)
    np.testing.assert_allclose((await decode([data]))[0], stereo.mean(axis=0), atol=1e-4)


async def test_flushes_come_in_place_and_do_not_shift_the_clock():
    frames = [frame for tag in range(1, 301) for frame in (bytes(2 * 1001), tag)]
    count = 0
    async for piece in pieces(frames, "s16le", sample_rate=44_100):
        count += piece.samples.shape[1]
        if piece.tag:
            assert count == pytest.approx(piece.tag * 1001 * RATE / 44_100, abs=1)
    assert count == pytest.approx(300 * 1001 * RATE / 44_100, abs=1)


async def heard_before_a_flush(data):
    count = 0
    async for piece in pieces([data, "here"]):
        count += piece.samples.shape[1]
        if piece.tag:
            heard = count
    return heard


@pytest.mark.parametrize("name", ["webm-opus-live", "mp3-live", "aac", "m4a-fragmented"])
async def test_a_live_container_is_decoded_before_it_ends(name):
    data = FORMATS[name](TONE)
    assert await heard_before_a_flush(data[: len(data) * 3 // 4]) > len(TONE) / 2


async def test_lost_packets_do_not_move_what_follows():
    (samples,) = await decode([encode(TONE, "webm", "libopus", 48_000, skip=range(20, 45))])
    assert len(samples) == pytest.approx(len(TONE), abs=0.02 * RATE)


@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize("compression", ["flac", "opus"])
async def test_what_the_client_compresses_comes_back_in_time(compression, channels):
    samples = np.stack([np.roll(warble(6.01), 999 * each) for each in range(channels)])
    encoder = Encoder(compression, channels, live=True)
    start = encoder.encode(samples[:, :3200])
    data = start + encoder.encode(samples[:, 3200:], last=True)
    decoded = await decode([data], split_channels=True)

    assert 3200 - await heard_before_a_flush(start) <= (0 if compression == "flac" else 112)
    assert decoded.shape == samples.shape
    if compression == "flac":
        assert to_s16le(decoded) == to_s16le(samples)
    else:
        assert min(np.corrcoef(*pair)[0, 1] for pair in zip(decoded, samples, strict=True)) > 0.95


@pytest.mark.parametrize("name", ["wav-length-0", "ogg-flac"])
async def test_a_writer_waits_for_the_reader_and_close_frees_all(name):
    threads = set(threading.enumerate())
    data = FORMATS[name](np.random.default_rng(0).uniform(-1, 1, 120 * RATE).astype(np.float32))
    decoder = Decoder(AudioFormat("auto"))
    writing = asyncio.create_task(decoder.write(data))
    await decoder.wait(len(data))  # returns when it can hold no more
    assert not writing.done()

    decoder.close()
    await writing
    async with asyncio.timeout(20):
        while set(threading.enumerate()) - threads:
            await asyncio.sleep(0.01)
