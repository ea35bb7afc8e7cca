"""Which sound goes from a redacted recording, and that the rest stays as it was."""

import tracemalloc
import wave

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone_client import Final, TritoneError, Word
from tritone_common.audio.files import read_audio
from tritone_common.audio.silencing import Stretch, write_silenced
from tritone_common.transcript.redaction.silencing import silences, write_redacted

PCI = {"redact": ["pci"]}


def said(start, end, *words, channel=0):
    text = " ".join(word for word, *_ in words)
    return Final(channel, 0, text, start, end, words=tuple(Word(*each) for each in words))


def silent(finals, channel=0, **settings):
    return sorted((round(a, 2), round(b, 2)) for a, b in silences(finals, settings, channel))


def save(path, samples, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return path


def load(path):
    with av.open(str(path)) as file:
        track = file.streams.audio[0]
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(track)])
        return samples.reshape(-1, track.channels), track.rate


PIN = said(1, 8, ("PIN", 1, 2), ("[PCI],", 3, 5), ("thanks", 6, 8))


def test_a_stretch_reaches_the_words_beside_it_and_a_margin():
    assert silent([PIN]) == [(1.7, 6.3)]
    assert silent([said(1, 8, ("[SSN]", 3, 5))]) == [(0.7, 8.3)]
    assert silent([said(4, 4.5, ("是[NUMBERS]。", 3, 5))]) == [(2.7, 5.3)]
    assert silent([said(1, 8, ("[laughs]", 3, 5))]) == []


def test_without_times_to_trust_the_whole_final_goes():
    assert silent([PIN], task="translate") == [(0.7, 8.3)]
    assert silent([said(1, 8, ("PIN",), ("[PCI]",))]) == [(0.7, 8.3)]
    assert silent([Final(0, 0, "PIN [PCI]", 1, 8)]) == [(0.7, 8.3)]


def test_other_channels_stay_silent_until_an_echo_has_passed():
    assert silent([PIN], 0, split_channels=True) == [(1.7, 6.3)]
    assert silent([PIN], 1, split_channels=True) == [(1.7, 7.6)]
    assert silent([PIN], 1) == [(1.7, 6.3)]


def test_the_pause_between_two_groups_goes_on_the_speakers_channel():
    groups = [said(9, 10, ("[PCI].", 9, 10)), said(5, 6), said(1, 2, ("[PCI].", 1, 2))]
    assert (1.7, 9.3) in silent(groups, 0, split_channels=True)
    assert silent(groups, 1, split_channels=True) == [(0.7, 3.6), (8.7, 11.6)]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    rate=st.sampled_from([8_000, 16_000, 44_100]),
    eighths=st.lists(
        st.lists(st.tuples(st.integers(-4, 28), st.integers(1, 12)), max_size=3),
        min_size=1,
        max_size=3,
    ),
)
def test_the_stretches_are_zero_and_the_rest_is_untouched(tmp_path_factory, rate, eighths):
    folder = tmp_path_factory.mktemp("silenced")
    samples = np.random.default_rng(0).integers(-32768, 32768, (3 * rate, len(eighths))) | 1
    stretches = [[Stretch(a / 8, (a + n) / 8) for a, n in each] for each in eighths]
    source = save(folder / "in.wav", samples, rate)
    write_silenced(source, folder / "out.wav", stretches.__getitem__, 3)
    written, written_rate = load(folder / "out.wav")
    assert (written.shape, written_rate) == (samples.shape, rate)
    times = np.arange(len(samples))
    for channel, own in enumerate(stretches):
        inside, near = np.zeros((2, len(times)), bool)
        for start, end in own:
            inside |= (times >= start * rate) & (times < end * rate)
            near |= (times >= start * rate - 1) & (times < end * rate + 1)
        assert not written[inside, channel].any()
        assert (written[~near, channel] == samples[~near, channel]).all()


def test_a_file_that_changes_its_rate_and_channels_keeps_its_clock(tmp_path):
    with (tmp_path / "in.aac").open("wb") as file:
        for rate, layout in [(16_000, "mono"), (32_000, "stereo")]:
            with av.open(file, "w", format="adts") as part:
                track = part.add_stream("aac", rate, layout=layout)
                tone = np.sin(np.arange(2 * rate, dtype=np.float32) * 2000 / rate)[None] / 2
                frame = av.AudioFrame.from_ndarray(tone, "flt", "mono")
                frame.sample_rate = rate
                part.mux([*track.encode(frame), *track.encode(None)])
    length = len(read_audio(tmp_path / "in.aac"))
    write_silenced(tmp_path / "in.aac", tmp_path / "out.wav", lambda _: [(3, 3.5)], length / 16_000)
    written = read_audio(tmp_path / "out.wav")
    assert len(written) == pytest.approx(length, abs=32)
    assert not written[48_100:55_900].any()
    assert written[47_000:47_900].std() > 0.1 < written[56_100:57_000].std()


def test_a_long_file_is_not_held_in_memory(tmp_path):
    source = save(tmp_path / "in.wav", np.ones((600 * 16_000, 1), np.int16), 16_000)
    tracemalloc.start()
    write_redacted(source, tmp_path / "out.wav", [PIN], PCI, 600)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < source.stat().st_size / 4


@pytest.mark.parametrize(
    ("settings", "duration", "cause"),
    [(PCI, 9, "holds 10.0 s of audio, but 9.0 s were"), ({"redact": []}, 10, "nothing was masked")],
)
def test_audio_that_was_not_checked_is_never_written(tmp_path, settings, duration, cause):
    source = save(tmp_path / "in.wav", np.ones((80_000, 1)), 8_000)
    with pytest.raises(TritoneError, match=cause):
        write_redacted(source, tmp_path / "out.wav", [PIN], settings, duration)
    assert list(tmp_path.iterdir()) == [source]
