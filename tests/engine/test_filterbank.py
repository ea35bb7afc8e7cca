import kaldi_native_fbank as knf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone.engine.audio.filterbank import FrameStream, kaldi_filterbank, whisper_filterbank

NOISE = np.random.default_rng(0).normal(0, 0.1, 4123).astype(np.float32)
BANKS = [
    whisper_filterbank(128),
    kaldi_filterbank(window="povey", snip_edges=False, high_freq=-400, padding=800),
    kaldi_filterbank(window="hamming", snip_edges=True, high_freq=0),
]


def extract(extractor, samples):
    extractor.accept_waveform(16000, samples)
    extractor.input_finished()
    return np.array([extractor.get_frame(index) for index in range(extractor.num_frames_ready)])


@pytest.mark.parametrize(
    ("window", "snip_edges", "high_freq", "scale"),
    [("povey", False, -400, 1), ("hamming", True, 0, 32768)],
)
def test_frames_equal_kaldis(window, snip_edges, high_freq, scale):
    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.snip_edges, options.frame_opts.window_type = snip_edges, window
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, high_freq
    bank = kaldi_filterbank(
        window=window, snip_edges=snip_edges, high_freq=high_freq, sample_scale=scale
    )
    expected = extract(knf.OnlineFbank(options), NOISE * scale)
    np.testing.assert_allclose(FrameStream(bank).push(NOISE, last=True), expected, atol=1e-3)


def test_whisper_frames_equal_kaldi_native_fbanks():
    # Its frames lie 80 samples later than Whisper's own, and it mirrors the edges differently.
    energies = extract(knf.OnlineWhisperFbank(knf.WhisperFeatureOptions()), np.pad(NOISE, (80, 0)))
    frames = FrameStream(whisper_filterbank(80)).push(NOISE, last=True)
    np.testing.assert_allclose(frames[2:22], np.log(energies[2:22]), atol=1e-3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(BANKS), st.integers(0, len(NOISE)), st.lists(st.integers(0, len(NOISE))))
def test_any_split_gives_the_same_frames(bank, length, cuts):
    stream, audio = FrameStream(bank), NOISE[:length]
    pieces = [stream.push(piece, last=False) for piece in np.split(audio, sorted(cuts))]
    frames = np.concatenate([*pieces, stream.push(audio[:0], last=True)])
    assert np.array_equal(frames, FrameStream(bank).push(audio, last=True))
