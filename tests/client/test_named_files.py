"""Telephony's files, which have no header, and the folders that hold them."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.client.decoding import decode
from tests.client.recordings import HEADERLESS, RATE, warble, wav
from tests.client.test_formats import likeness
from tritone.cli.sources import find_sources
from tritone_common.audio import AudioError, AudioFormat
from tritone_common.audio.files import read_audio
from tritone_common.audio.names import named_format

TONE = warble()


@pytest.mark.parametrize("suffix", HEADERLESS)
async def test_the_suffix_tells_the_format(suffix, tmp_path):
    data = HEADERLESS[suffix](TONE)
    (path := tmp_path / f"call.1.{suffix.upper()}").write_bytes(data)
    samples = read_audio(path)
    assert len(samples) == pytest.approx(len(TONE), abs=0.02 * RATE)
    assert likeness(samples, most_delay=200) > 0.95

    format = named_format(path.name, AudioFormat("auto"))
    frames = [data[first : first + 77] for first in range(0, len(data), 77)]
    (sent,) = await decode(frames, format.encoding, True, sample_rate=format.sample_rate)
    np.testing.assert_array_equal(sent, samples)


@pytest.mark.parametrize("suffix", ["gsm", "ulaw", "sln"])
def test_a_header_overrules_the_suffix(suffix, tmp_path):
    (path := tmp_path / f"call.{suffix}").write_bytes(wav(TONE))
    np.testing.assert_allclose(read_audio(path), TONE, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [("a.gsm", b"", "empty"), ("a.ulaw", b"", "no audio"), ("a.gsm", b"Dear diary" * 9, "not GSM")],
)
def test_a_bad_file_is_refused(name, data, cause, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(AudioError, match=cause):
        read_audio(tmp_path / name)


def test_a_codec_has_its_own_shape():
    assert AudioFormat("gsm").sample_rate == 8_000
    with pytest.raises(AudioError, match="one channel at 8000 Hz"):
        AudioFormat("gsm", channels=2)


def test_a_folder_says_what_it_skipped(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = ["a.wav", "a.gsm", "b.ulaw", "day/c.sln16", "d.vox", ".git/e.wav", "README"]
    for name in [*names, *(f"{number}.txt" for number in range(5))]:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()
    Path("in/link").symlink_to("day")
    os.mkfifo("in/pipe.wav")
    outputs = {str(source.path): str(source.name) for source in find_sources([Path("in")])}
    assert outputs == {
        "in/a.gsm": "a.gsm",
        "in/a.wav": "a",
        "in/b.ulaw": "b",
        "in/day/c.sln16": "day/c",
    }
    assert capsys.readouterr().err.splitlines() == [
        "Skipping in/0.txt, in/1.txt, in/2.txt and 2 more: .txt is not known as audio or video",
        "Skipping in/d.vox: .vox is not known as audio or video",
        "Skipping in/link: a link to a folder",
        "Skipping in/README: a name without a suffix is not known as audio or video",
        "Skipping in/.git: hidden",
        "Skipping in/pipe.wav: not a regular file",
    ]
