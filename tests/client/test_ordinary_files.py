"""Files that are not broken, only unlike a clean recording. Each must give the same samples."""

import asyncio
import io
import itertools
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.client.decoding import decode
from tests.client.recordings import RATE, Unseekable, chunk, encode, warble
from tritone_common.audio import AudioError
from tritone_common.audio.files import AudioFile
from tritone_common.audio.scaling import Scaler

TONE = warble()
CODECS = {"matroska": "pcm_s16le", "mov": "aac", "mpegts": "aac", "flv": "aac"}
PACKET = 1024 / RATE


def film(
    muxer, stamp=lambda time: time, picture=0, tracks=(TONE,), default=None, live=False, **options
):
    """`stamp` gives the timestamp of the audio at each time. `picture` is in seconds."""
    target = Unseekable() if live else io.BytesIO()
    with av.open(target, "w", format=muxer, container_options=options) as container:
        video = picture and container.add_stream("libx264", rate=2, width=64, height=48)
        sounds = [container.add_stream(CODECS[muxer], RATE, layout="mono") for _ in tracks]
        for index, sound in enumerate(sounds):
            sound.disposition = Disposition.default.value * (index == default)
        container.start_encoding()
        packets = []
        for sound, samples in zip(sounds, tracks, strict=True):
            for first in [*range(0, len(samples), 1024), None]:
                frame = None
                if first is not None:
                    frame = av.AudioFrame.from_ndarray(
                        samples[None, first:][:, :1024], "flt", "mono"
                    )
                    frame.sample_rate, frame.pts, frame.time_base = RATE, first, Fraction(1, RATE)
                for packet in sound.encode(frame):
                    packet.pts = packet.dts = round(stamp(packet.pts / RATE) * RATE)
                    packets.append(packet)
        for index in range(2 * picture):
            frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
            frame.pts = index
            packets += video.encode(frame)
        packets += video.encode(None) if video else []
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return (target.buffer if live else target).getvalue()


def heard(data):
    """The samples, which are the same from a socket and from a disk."""
    (samples,) = asyncio.run(decode([data], whole_file=True))
    np.testing.assert_array_equal(np.concatenate(list(AudioFile(io.BytesIO(data))))[:, 0], samples)
    return samples


def sounds(samples):
    """The start and the end of each stretch of sound, in seconds."""
    loud = np.flatnonzero(np.abs(samples) > 0.1) / RATE
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > 0.05) + 1)
    return [time for run in runs for time in (run[0], run[-1])]


@pytest.mark.parametrize("muxer", CODECS)
@pytest.mark.parametrize("late", [0, 5, 70])
def test_sound_keeps_its_place_in_a_longer_picture(muxer, late):
    samples = heard(film(muxer, lambda time: time + late, picture=late + 6))
    assert sounds(samples) == pytest.approx([late, late + 2], abs=0.15)


@pytest.mark.parametrize("muxer", CODECS)
@pytest.mark.parametrize("gap", [3, 90])
def test_a_gap_under_a_running_picture_is_silence(muxer, gap):
    samples = heard(film(muxer, lambda time: time + gap * (time >= 1), picture=gap + 3))
    assert sounds(samples) == pytest.approx([0, 1, gap + 1, gap + 2], abs=0.15)


@pytest.mark.parametrize(
    ("gap", "live", "length"), [(300, False, 302), (300, True, 2), (1200, False, 2)]
)
def test_a_long_gap_in_sound_alone_needs_a_stated_length_and_has_a_limit(gap, live, length):
    samples = heard(film("matroska", lambda time: time + gap * (time >= 1), live=live))
    assert len(samples) / RATE == pytest.approx(length, abs=0.1)


def test_scraps_of_sound_far_apart_are_played_together():
    samples = heard(film("matroska", lambda time: time + 50 * (time // 0.256)))
    np.testing.assert_allclose(samples, TONE, atol=1e-4)


@pytest.mark.parametrize("index", ["delay_moov", "empty_moov"])
def test_a_fragmented_film_may_outlast_its_sound(index):
    data = film("mov", lambda time: time + 4, picture=20, movflags=f"frag_keyframe+{index}")
    assert sounds(heard(data)) == pytest.approx([4, 6], abs=0.15)


def test_sound_that_was_cut_from_a_long_broadcast_starts_at_once():
    np.testing.assert_allclose(heard(film("matroska", lambda t: t + 5000)), TONE, atol=1e-4)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("factor", [2, 48, 900])
def test_timestamps_in_the_wrong_unit_are_ignored(factor, live):
    samples = heard(film("matroska", lambda time: time * factor, live=live))
    np.testing.assert_allclose(samples, TONE, atol=1e-4)


@pytest.mark.parametrize("factor", [2, 6, 48])
def test_a_picture_does_not_vouch_for_timestamps_in_the_wrong_unit(factor):
    samples = heard(film("matroska", lambda time: time * factor, picture=100))
    np.testing.assert_allclose(samples, TONE, atol=1e-4)


@pytest.mark.parametrize("jump", [30_000, -500])
def test_a_stray_timestamp_adds_no_silence(jump):
    data = film("matroska", live=True)
    place = data.index((TONE[10 * 1024 :][:8] * 2**15).round().astype("<i2").tobytes()) - 3
    (time,) = struct.unpack_from(">h", data, place)
    damaged = data[:place] + struct.pack(">h", time + jump) + data[place + 2 :]
    np.testing.assert_allclose(heard(damaged), TONE, atol=1e-4)


def test_the_sparse_packets_of_a_silent_caller_keep_the_clock():
    def stamp(time):  # ten packets in the middle stand for 0.4 s each
        return time + (0.4 - PACKET) * min(max(round(time / PACKET) - 10, 0), 10)

    samples = heard(film("matroska", stamp, live=True))
    assert len(samples) / RATE == pytest.approx(stamp(2), abs=0.02)


@pytest.mark.parametrize("muxer", ["matroska", "mov"])
def test_the_default_track_is_the_one_heard(muxer):
    samples = heard(film(muxer, picture=3, tracks=[0 * TONE, TONE, 0 * TONE], default=1))
    assert sounds(samples) == pytest.approx([0, 2], abs=0.1)


def test_half_a_film_is_still_truncated():
    data = film("matroska", picture=3)
    with pytest.raises(AudioError, match="truncated"):
        heard(data[: len(data) // 2])


@pytest.mark.parametrize("gains", [(1, -1), (-1, 0.6), (1, -1, 1, -1)])
def test_an_inverted_channel_does_not_cancel_the_sound(gains):
    layout = {2: "stereo", 4: "quad"}[len(gains)]
    samples = heard(encode(np.outer(gains, TONE).astype(np.float32), "flac", "flac", RATE, layout))
    expected = TONE * np.abs(gains).mean() * np.sign(gains[0])
    np.testing.assert_allclose(samples[300:], expected[300:], atol=1e-3)


def test_a_channel_may_be_inverted_for_only_a_part():
    left = np.tile(TONE, 4)
    stereo = np.stack([left, left * np.repeat([1, 1, -1, -1], len(TONE))]).astype(np.float32)
    samples = heard(encode(stereo, "flac", "flac", RATE, "stereo"))
    np.testing.assert_allclose(samples[6 * RATE :], TONE, atol=1e-3)


def unscaled_wav(samples):
    tag, width = 3 if samples.dtype.kind == "f" else 1, samples.itemsize
    layout = chunk(b"fmt ", struct.pack("<HHIIHH", tag, 1, RATE, width * RATE, width, 8 * width))
    return chunk(b"RIFF", b"WAVE" + layout + chunk(b"data", samples.tobytes()))


@pytest.mark.parametrize("dtype", ["<f4", "<f8", "<i8"])
@pytest.mark.parametrize("bits", [15, 23, 31, 63])
def test_samples_at_an_integer_scale_are_scaled(dtype, bits):
    samples = heard(unscaled_wav((TONE.astype(float) * 2.0**bits).astype(dtype)))
    np.testing.assert_allclose(samples, TONE, atol=1e-4)


def test_the_quiet_start_of_unscaled_samples_stays_quiet():
    steps = np.append(np.random.default_rng(0).integers(-3, 4, RATE), np.rint(TONE * 2**15))
    np.testing.assert_array_equal(heard(unscaled_wav(steps.astype("<f4"))), steps / 2**15)


@pytest.mark.parametrize(("muxer", "codec"), [("w64", "pcm_s64le"), ("wav", "pcm_s64le")])
def test_64_bit_integers_are_read(muxer, codec):
    np.testing.assert_allclose(heard(encode(TONE, muxer, codec))[5:], TONE[5:], atol=1e-4)


def test_unscaled_floats_in_another_container_are_scaled():
    samples = heard(encode(TONE * 2**15, "caf", "pcm_f32le"))
    np.testing.assert_allclose(samples[5:], TONE[5:], atol=1e-4)


def test_a_click_or_a_shout_does_not_silence_the_floats_after_it():
    clicked, shouted = TONE.copy(), TONE * np.where(np.arange(len(TONE)) < 2000, 20, 1)
    clicked[500] = 1e6
    np.testing.assert_array_equal(heard(unscaled_wav(clicked))[501:], TONE[501:])
    assert heard(unscaled_wav(shouted))[2000:].max() == pytest.approx(1 / 20, rel=0.05)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.sampled_from([0, 1, -3, 0.25, 1.5, 9.5, 100, 3e4, 1e6]), min_size=1, max_size=20),
    st.lists(st.integers(0, 20), max_size=5),
)
def test_the_scale_does_not_depend_on_the_blocks(values, cuts):
    samples, scaler = np.array(values, np.float32)[:, None], Scaler()
    blocks = (samples[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None]))
    scaled = np.concatenate(list(map(scaler.scale, blocks)))
    np.testing.assert_array_equal(scaled, Scaler().scale(samples))
