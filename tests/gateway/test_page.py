"""The gateway's side of the web page, as plain objects."""

import asyncio
import hashlib
import io
import json
import os
import sys
import tarfile
from dataclasses import replace

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.e2e.calls import until
from tests.support.audio import RATE, pcm16
from tritone_common.audio import AudioError
from tritone_common.audio.files import read_audio
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final, Word, to_wire
from tritone_common.protocol.models import ModelInfo
from tritone_common.transcript.subtitles import to_srt, to_vtt
from tritone_gateway.page import masked_audio, rnnoise
from tritone_gateway.page.dialect import PageDialect
from tritone_gateway.page.exports import subtitles
from tritone_gateway.page.offer import offered_models
from tritone_gateway.page.rnnoise import Rnnoise
from tritone_gateway.settings import StartError

SCRIPT = b"export default 'stands in for RNNoise';"
SAID = "Dr. Smith read the whole of the long report aloud, and then she asked us for questions."
WORDS = tuple(Word(word, at / 2, at / 2 + 0.4) for at, word in enumerate(SAID.split()))
FINAL = Final(0, 0, SAID, 0, 9, words=WORDS)


def model(name, languages, *options, **fields):
    return ModelInfo(name=name, source=name, languages=languages, options=options, **fields)


def export(format, finals, **fields):
    request = {"format": format, "finals": list(map(to_wire, finals)), **fields}
    return subtitles(json.dumps(request).encode())


def test_two_passes_offer_the_languages_of_both_and_the_options_of_the_last():
    last = model("last", ("de", "en", "jw", "zh"), "task", "speakers")
    first = model("first", ("en", "fr", "jw", "zh"), "hotwords", final_model=last)
    both, german, untold = offered_models([first, model("de", ("de",)), model("any", ())], False)
    assert [tuple(each.values()) for each in both.pop("languages")] == [
        ("en", "English", True),
        ("jw", "Javanese", False),
        ("zh-CN", "Chinese (Simplified)", True),
        ("zh-TW", "Chinese (Traditional)", True),
    ]
    able = {"speakers": True, "translates": True, "redacts": True}
    assert both == {"name": "last", "hotwords": False, **able}
    assert (german["redacts"], untold["redacts"], untold["languages"]) == (False, True, [])


def test_an_export_is_measured_before_it_is_parsed():
    with pytest.raises(TritoneError, match="300,000 words"):
        subtitles(b"{" * 300_001)
    with pytest.raises(TritoneError, match="too many speakers"):
        export("srt", [FINAL], names=dict.fromkeys(range(9_000), "a"))


def test_a_gateway_that_always_redacts_offers_no_language_that_it_would_refuse():
    [offer] = offered_models([model("model", ("de", "en"))], True)
    assert [each["tag"] for each in offer["languages"]] == ["en"]


def test_subtitles_are_those_of_the_other_routes():
    finals = [FINAL, Final(0, 1, "Yes.", 10, 11, speaker=1)]
    assert export("srt", finals) == to_srt(finals)
    assert export("vtt", finals) == to_vtt(finals)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"<>&{\\\n 王a", "-->", "\r\n\r\n"]), max_size=10), st.booleans())
def test_no_name_becomes_markup_or_costs_a_word(parts, is_long):
    name = "".join(parts).ljust(40 * is_long, "王")
    finals, names = [replace(FINAL, speaker=0)], {0: name}
    cues = [cue.split("\n", 1)[1] for cue in export("vtt", finals, names=names).split("\n\n")[1:-1]]
    assert all(cue.startswith("<v ") and cue.count("<") == cue.count(">") == 1 for cue in cues)
    assert " ".join(cue.partition(">")[2] for cue in cues).split() == SAID.split()
    cues = [cue.split("\n", 2)[2] for cue in export("srt", finals, names=names).split("\n\n")[:-1]]
    assert not any(markup in cue for cue in cues for markup in ("<a", "{\\", "-->"))
    assert " ".join(cue.partition("] ")[2] for cue in cues).split() == SAID.split()


@pytest.mark.parametrize(
    ("finals", "fields", "code"),
    [
        ([replace(FINAL, end=1e308)], {}, "invalid_argument"),
        ([replace(FINAL, text="\ud800")], {}, "invalid_argument"),
        ([replace(FINAL, text="a" * 5_001)], {}, "invalid_argument"),
        ([FINAL], {"names": {0: "a" * 41}}, "invalid_argument"),
        ([Final(0, 0, "a" * 5_000, 0, 1)] * 201, {}, "too_large"),
    ],
)
def test_a_bad_transcript_is_refused(finals, fields, code):
    with pytest.raises(TritoneError) as refusal:
        export("srt", finals, **fields)
    assert refusal.value.code == code


def test_the_cues_of_two_channels_may_overlap():
    finals = [replace(FINAL, speaker=0), Final(1, 0, "Yes.", 1, 2, speaker=1)]
    assert export("srt", finals) == to_srt(finals)


def test_only_audio_that_no_retry_could_help_is_called_bad():
    errors = AudioError("no"), AudioError("no", "overloaded"), TritoneError("too_large", "no")
    codes = [json.loads(frame)["code"] for each in errors for frame in PageDialect().encode(each)]
    assert codes == ["bad_audio", "overloaded", "too_large"]


def masked(folder, heard=(), corrected=(), name="../six seconds.SLN16", **fields):
    """Which half seconds of a steady sound are silent."""
    finals = {"heard": list(map(to_wire, heard)), "corrected": list(map(to_wire, corrected))}
    request = {**finals, "duration": 6, "task": "transcribe", "split_channels": False, **fields}
    upload = io.BytesIO(pcm16(np.full(6 * RATE, 0.5)))
    samples = read_audio(masked_audio.write_masked(upload, name, json.dumps(request), folder))
    return "".join("#" if part.any() else "_" for part in np.split(samples, 12))


def test_a_tag_silences_its_stretch_whether_it_was_heard_or_typed(tmp_path):
    heard = [Final(0, 0, "[PCI]", 1, 2), Final(0, 1, "Seven.", 4, 5)]
    corrected = [Final(0, 0, "A number.", 1, 2), Final(0, 1, "[PCI]", 4, 5)]
    assert masked(tmp_path, heard) == "##__########"
    assert masked(tmp_path, heard, corrected) == "##__####__##"
    assert masked(tmp_path, [Final(0, 0, " ", 0, 1), *heard]) == "##__########"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"duration": 5}, "5.0 s were transcribed"),
        ({"duration": "long"}, "the masks cannot be read"),
        ({"name": "unknown.raw"}, "not audio in a known format"),
    ],
)
def test_audio_that_does_not_fit_its_masks_is_refused(tmp_path, fields, message):
    with pytest.raises(TritoneError, match=message):
        masked(tmp_path, **fields)
    assert not list(tmp_path.glob("*.wav"))


def test_masked_audio_is_measured_before_it_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(masked_audio, "MAX_WAV_BYTES", 2 * 6 * RATE - 10)
    with pytest.raises(TritoneError, match="masked audio may take"):
        masked(tmp_path)


@pytest.fixture
def npm(tmp_path, monkeypatch):
    """Writes the only npm on PATH, from Python statements. Its calls go to `calls`."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(rnnoise, "SHA256", hashlib.sha256(SCRIPT).hexdigest())

    def write(statements):
        (tmp_path / "npm").write_text(
            f"#!{sys.executable}\nimport os, shutil, sys, time\n"
            f"open('{tmp_path}/calls', 'a').write(f'{{os.getpid()}} {{sys.argv[1:]}}\\n')\n"
            f"{statements}\n"
        )
        (tmp_path / "npm").chmod(0o755)

    return write


def packing(folder, script):
    (folder / "script").write_bytes(script)
    with tarfile.open(folder / "package.tgz", "w:gz") as archive:
        archive.add(folder / "script", rnnoise.MEMBER)
    return f"shutil.copy('{folder}/package.tgz', '.')"


async def outcome(source):
    downloading = source.request()
    assert "still downloading" in downloading
    await until(lambda: source.request() != downloading)
    return source.request()


async def test_rnnoise_is_downloaded_once_when_first_asked_for(npm, tmp_path):
    npm(packing(tmp_path, SCRIPT))
    source, other_process = Rnnoise(), Rnnoise()
    assert source.script() is None
    assert not (tmp_path / "cache").exists()
    assert await outcome(source) is None
    assert source.script() == other_process.script() == SCRIPT
    [call] = (tmp_path / "calls").read_text().splitlines()
    assert "'pack', '--ignore-scripts'" in call

    next(tmp_path.glob("cache/*/*.js")).write_bytes(b"damaged")
    assert await outcome(Rnnoise()) is None


async def test_each_failure_is_told_and_leaves_nothing(npm, tmp_path, monkeypatch):
    assert "has no npm" in await outcome(Rnnoise())
    npm("sys.exit('no such registry')")
    assert await outcome(Rnnoise()) == "the server's npm could not download it"
    for wrong in (packing(tmp_path, b"alert(1)"), "open('package.tgz', 'w').write('no archive')"):
        npm(wrong)
        assert "wrong contents" in await outcome(source := Rnnoise())
        assert source.script() is None
    assert len((tmp_path / "calls").read_text().splitlines()) == 3
    assert not list(tmp_path.glob("cache/*/*"))
    monkeypatch.setenv("TRITONE_CACHE", os.devnull)
    assert "cannot store" in await outcome(Rnnoise())


async def test_a_slow_npm_is_given_up_and_does_not_outlive_the_gateway(npm, tmp_path, monkeypatch):
    npm("time.sleep(60)")
    calls, others = tmp_path / "calls", asyncio.all_tasks()
    Rnnoise().request()
    await until(lambda: calls.exists() and calls.read_text())
    [download] = asyncio.all_tasks() - others
    download.cancel()
    await asyncio.wait([download])
    assert not psutil.pid_exists(int(calls.read_text().split()[0]))
    monkeypatch.setattr(rnnoise, "_NPM_SECONDS", 0.1)
    assert "could not download" in await outcome(Rnnoise())


def test_a_local_copy_must_be_the_pinned_file(npm, tmp_path):
    (copy := tmp_path / "copy.js").write_bytes(SCRIPT)
    assert (Rnnoise(copy).request(), Rnnoise(copy).script()) == (None, SCRIPT)
    copy.write_bytes(b"another")
    with pytest.raises(StartError, match="--rnnoise must be a copy of"):
        Rnnoise(copy)
