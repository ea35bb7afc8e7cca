"""The three kinds of speaker model, as stand-ins with their inputs and outputs."""

from itertools import pairwise

import kaldi_native_fbank as knf
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE, read, silence
from tests.support.speakers import voice, write_speaker_model
from tritone.engine.errors import SetupError
from tritone.engine.runtime import Runtime
from tritone.engine.speakers import telephone
from tritone.engine.speakers.embedder import Embedder
from tritone.engine.speakers.spec import Spec
from tritone.engine.speakers.windows import Said, audible, cut_windows
from tritone.engine.stages.served import ServedModel
from tritone.engine.text.words import Word, with_lengths
from tritone.node.models.prepare import prepare_speakers
from tritone_common.protocol.options import Options


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONE_CACHE", str(tmp_path / ".cache"))


def windows(folder, samples, words):
    return list(Embedder(folder, Runtime()).windows(samples, words, ()))


@pytest.mark.parametrize("kind", ["3d-speaker", "wespeaker", "nemo"])
@pytest.mark.parametrize("word", [Word("hello", 0.2, 1.5), Word("hello", 0.2), Word("hello")])
def test_each_kind_embeds_and_tells_a_telephone_line(tmp_path, kind, word):
    write_speaker_model(tmp_path / "voices.onnx", kind)
    folder = prepare_speakers(str(tmp_path)).folder
    spectrum = np.fft.rfft(read())
    spectrum[len(spectrum) // 2 :] = 0
    [wide, *_], [narrow, *_] = (
        windows(folder, x, [word]) for x in (read(), np.fft.irfft(spectrum))
    )
    embedding = np.frombuffer(wide.embedding, np.float16)
    assert len(embedding) == 2 and np.linalg.norm(embedding) == pytest.approx(1, abs=0.01)
    assert (wide.narrowband, narrow.narrowband) == (False, True)


def test_each_window_has_the_voice_of_its_own_words(tmp_path):
    folder = prepare_speakers(str(write_speaker_model(tmp_path / "voices.onnx"))).folder
    samples = np.concatenate([voice(number)[: 2 * RATE] for number in (0, 1)])
    heard = windows(folder, samples, [Word("One.", 0.2, 1.8), Word("Two.", 2.2, 3.8)])
    assert [np.frombuffer(each.embedding, np.float16).argmax() for each in heard] == [0, 1]


@pytest.mark.parametrize(
    ("kind", "window", "scale"), [("3d-speaker", "povey", 1), ("wespeaker", "hamming", 32_768)]
)
def test_features_are_kaldis(kind, window, scale):
    options, samples = knf.FbankOptions(), voice(1)[RATE : 2 * RATE]
    options.frame_opts.dither, options.frame_opts.window_type = 0, window
    options.mel_opts.num_bins = 80
    kaldi = knf.OnlineFbank(options)
    kaldi.accept_waveform(RATE, samples * scale)
    expected = [kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)]
    np.testing.assert_allclose(Spec(kind).filterbank.compute(samples), expected, atol=0.01)


def test_wespeakers_own_export_needs_no_metadata(tmp_path):
    path = write_speaker_model(tmp_path / "resnet.onnx", "wespeaker", framework="")
    prepared = prepare_speakers(str(path))
    assert (prepared.name, Spec.of(prepared.folder).framework) == ("resnet", "wespeaker")


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        ({}, "", "holds no .onnx file"),
        ({}, "a.onnx", "there is no file"),
        ({"a.onnx": {}, "b.onnx": {}}, "", "holds 2 models: name one"),
        ({"a.onnx": {"framework": ""}}, "", "no speaker model"),
        ({"a.onnx": {"sample_rate": "8000"}}, "", "8000 Hz"),
        ({"a.onnx": {"window_size_ms": "20"}}, "", "window_size_ms is 20"),
        ({"a.onnx": {"framework": "nemo"}}, "", "cannot prepare"),
    ],
)
def test_a_wrong_model_is_refused_with_its_cause(tmp_path, files, source, cause):
    for name, metadata in files.items():
        write_speaker_model(tmp_path / name, **metadata)
    with pytest.raises(SetupError, match=cause):
        prepare_speakers(str(tmp_path / source))


def test_windows_end_at_a_sentence_before_anywhere_else():
    words = [Said(text, n * 0.3, n * 0.3 + 0.3) for n, text in enumerate(["a", "b.", *"cdef"])]
    assert list(cut_windows(words)) == [(0, 0.6), pytest.approx((0.6, 1.8))]


def test_a_word_between_pauses_is_a_window_however_brief_its_times():
    words = [Said("lights.", 0, 0.9), Said("Right.", 1.6, 1.68), Said("Set", 2.3, 2.9)]
    assert list(cut_windows(words)) == [(word.start, word.end) for word in words]


def test_a_brief_window_is_heard_with_its_speech_and_without_its_neighbours():
    windows, speech = [(0, 1), (1.1, 1.2), (1.3, 2), (3, 3.1)], [(0, 2), (2.95, 3.35)]
    heard = list(audible(windows, speech, 4))
    assert heard == [(0, 1), (1, 1.3), (1.3, 2), pytest.approx((2.9, 3.4))]


def test_a_quiet_line_with_long_pauses_is_a_telephone_too_and_its_level_shows():
    spectrum = np.fft.rfft(np.append(read()[: 2 * RATE], silence(4)))
    spectrum[len(spectrum) // 2 :] = 0
    loud = np.fft.irfft(spectrum).astype(np.float32)
    quiet = np.rint(loud * 3276.8) / 32768
    assert telephone.is_narrowband(quiet) and not telephone.is_narrowband(read() / 100)
    assert np.subtract(telephone.line(loud), telephone.line(quiet)) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(("model", "lacking"), [("voices", []), (None, ["min_speakers"])])
def test_a_stored_repository_with_a_speaker_model_honours_min_speakers(model, lacking):
    honours = ["speakers", "max_speakers"] if model else []
    stored = {"name": "a", "languages": [], "honours": honours, "speaker_model": model}
    served = msgspec.convert(stored, ServedModel)
    assert served.unsupported(Options(min_speakers=2)) == lacking
    assert ("min_speakers" in served.info().options) != bool(lacking)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 0.7), st.floats(0, 0.7)), min_size=1, max_size=40))
def test_every_word_has_a_length_and_lies_in_one_window(gaps_and_lengths):
    times = np.cumsum(gaps_and_lengths).reshape(-1, 2)
    seconds = max(times[-1, 1] - 0.5, 0.1)  # the last words lie behind the audio
    words = with_lengths([Word("a", *each) for each in times], seconds)
    assert all(0 <= word.start < word.end <= seconds + 1e-9 for word in words)
    assert all(before.end <= after.start for before, after in pairwise(words))
    cut = list(cut_windows([Said(word.text, word.start, word.end) for word in words]))
    assert all(sum(a <= word.start and word.end <= b for a, b in cut) == 1 for word in words)
