"""`tritone transcribe --redacted-audio`, through a real server."""

import json
import re
import shutil

import av
import pytest
from click.testing import CliRunner

from tests.support.audio import CLIP
from tests.support.servers import Gateway
from tritone.cli import main
from tritone_client import Client

DIGIT = re.compile(r"\d|\b(?:zero|one|two|three|four|five|six|seven|eight|nine)\b", re.I)


def transcribe(url, *arguments):
    arguments = ["transcribe", f"--server={url}", "--language=en", *map(str, arguments)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.thorough
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("name", ["cases/call.wav", "live-cases/asked-for-codes.wav"])
def test_no_masked_digit_is_heard_again(server, speech, tmp_path, name, split):
    flags = ["--redact=pci,ssn", "--format=json", *["--split-channels"] * split]
    result = transcribe(server.url, *flags, "--redacted-audio", tmp_path, speech / name)
    assert result.exit_code == 0, result.stderr
    words = [word for final in json.loads(result.stdout)["finals"] for word in final["words"]]
    masked = [word for word in words if re.search(r"\[(PCI|SSN)\]", word["word"])]
    assert len(masked) >= 3

    def digits_near_masks(path):
        heard = Client(server.url).transcribe(path, language="en", split_channels=split)
        return heard.text, [
            word.word
            for final in heard.finals
            for word in final.words
            if DIGIT.search(word.word)
            if any(m["start"] - 1 < word.end and word.start < m["end"] + 1 for m in masked)
        ]

    assert len(digits_near_masks(speech / name)[1]) >= 3
    text, digits = digits_near_masks(next(tmp_path.iterdir()))
    assert digits == []
    assert len(text.split()) > (len(words) - len(masked)) / 2


@pytest.mark.thorough
def test_a_servers_own_masks_count_and_a_video_gives_its_sound(server, speech, tmp_path):
    files = [speech / "cases/call.wav", speech / "cases/audio-starts-at-70s.mp4"]
    with Gateway(f"--triton={server.grpc}", "--redact=pci") as gateway:
        result = transcribe(gateway.url, "--compression=opus", "--redacted-audio", tmp_path, *files)
    assert result.exit_code == 0, result.stderr
    with av.open(str(tmp_path / "call.wav")) as call:
        frames = [each for each in call.decode() if 15 < each.time < 18]  # the card's number
        assert (frames[0].sample_rate, frames[0].layout.nb_channels) == (8000, 2)
        assert not any(each.to_ndarray().any() for each in frames)
    with av.open(str(tmp_path / "audio-starts-at-70s.wav")) as sound:
        assert [each.type for each in sound.streams] == ["audio"]
        assert sound.duration > 70 * av.time_base


def test_without_masks_nothing_is_written(server, tmp_path):
    result = transcribe(server.url, "--redacted-audio", tmp_path, CLIP)
    assert result.exit_code == 2
    assert "needs --redact" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.thorough
def test_a_file_that_fails_gets_no_audio_and_the_others_do(server, tmp_path):
    calls, out = tmp_path / "calls", tmp_path / "out"
    (calls / "may").mkdir(parents=True)
    shutil.copy(CLIP, calls / "may/whole.flac")
    (calls / "cut.flac").write_bytes(CLIP.read_bytes()[: CLIP.stat().st_size * 2 // 3])
    flags = ["--redact=pci", "--skip-existing", "-o", tmp_path, "--redacted-audio", out, calls]
    for skipped in (0, 0, 1):
        if not skipped:
            shutil.rmtree(out, ignore_errors=True)
        result = transcribe(server.url, *flags)
        assert result.exit_code == 1
        assert f"Skipping {skipped} of 2" in result.stderr
        assert sorted(out.rglob("*")) == [out / "may", out / "may/whole.wav"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["calls", "calls/a.mp3"], "holds the recordings"),
        (["link", "calls"], "holds the recordings"),
        (["calls", "shortcut.wav"], "holds the recordings"),
        (["out", "calls"], "would be written to the same file"),
        (["out", "-"], "reads a file twice"),
    ],
)
def test_no_recording_can_be_replaced(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls").mkdir()
    (tmp_path / "link").symlink_to("calls")
    (tmp_path / "shortcut.wav").symlink_to("calls/a.wav")
    for name in ("a.wav", "a.mp3"):
        (tmp_path / "calls" / name).touch()
    result = transcribe("127.0.0.1:1", "--redact=pci", "--redacted-audio", *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
