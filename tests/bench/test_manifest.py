import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tritone.bench.errors import BenchError
from tritone.bench.manifest import Utterance, read_manifest
from tritone.bench.rttm import read_rttm


@pytest.fixture
def folder(tmp_path):
    for name in ("a.flac", "b c.wav"):
        (tmp_path / name).touch()
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return folder / next(iter(files))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_json_lines_however_they_were_saved(folder, encoding, newline):
    entries = [
        {"audio_filepath": "a.flac", "text": "grün\u2028blau", "language": "de", "duration": 1},
        {"audio_filepath": str(folder / "b c.wav"), "text": "", "offset": 1.5, "duration": 2},
    ]
    lines = [json.dumps(entry, ensure_ascii=False) + 2 * newline for entry in entries]
    (folder / "manifest.jsonl").write_bytes("".join(lines).encode(encoding))
    assert read_manifest(folder) == [
        Utterance(folder / "a.flac", "grün\u2028blau", "de"),
        Utterance(folder / "b c.wav", "", None, 1.5, 3.5),
    ]


def test_kaldi_pairs_audio_and_text_by_key(folder):
    scp = write(folder, {"wav.scp": "u1\ta.flac\nu2  b c.wav \n", "text": "u2\nu0 x\nu1 A B\n"})
    expected = [Utterance(folder / "a.flac", "A B"), Utterance(folder / "b c.wav", "")]
    assert read_manifest(scp) == read_manifest(folder) == expected


def test_kaldi_segments_and_paths_from_the_working_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "data").mkdir()
    files = {"wav.scp": "r a.flac", "segments": "u1 r 0.5 2\nu2 r 2 -1", "text": "u1 A\nu2 B"}
    found = read_manifest(write(folder / "data", files))
    assert [(u.path.resolve(), u.text, u.start, u.end) for u in found] == [
        (folder / "a.flac", "A", 0.5, 2),
        (folder / "a.flac", "B", 2, None),
    ]


def test_a_kaldi_command_is_never_run(folder):
    scp = write(folder, {"wav.scp": f"u1 touch {folder}/ran |", "text": "u1 A"})
    with pytest.raises(BenchError, match="line 1: commands are never run"):
        read_manifest(scp)
    assert not (folder / "ran").exists()


def test_librispeech(tmp_path):
    chapter = tmp_path / "test-clean/19/198"
    chapter.mkdir(parents=True)
    write(chapter, {"19-198.trans.txt": "19-198-0000 IT'S SO\n", "19-198-0000.flac": ""})
    assert read_manifest(tmp_path) == [Utterance(chapter / "19-198-0000.flac", "IT'S SO")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.jsonl": "\n"}, "lists no recordings"),
        ({"m.csv": "\npath,text"}, "line 2: this is not one JSON object"),
        ({"m.jsonl": '{"audio_filepath": "a.flac"}'}, '"text" must be given'),
        ({"m.jsonl": '{"audio_filepath": "z.flac", "text": ""}'}, "there is no file 'z.flac'"),
        ({"m.jsonl": '{"audio_filepath": "a.flac", "text": "", "offset": NaN}'}, "nan is not a"),
        ({"m.jsonl": "fLaC\0"}, "is not text in a known encoding"),
        ({"wav.scp": "u1 a.flac"}, "cannot read .*text"),
        ({"wav.scp": "u1 a.flac", "text": "u2 A"}, "u1 has no transcript"),
        ({"wav.scp": "u1 a.flac", "text": "u1 A\nu1 B"}, "line 2: u1 is also on line 1"),
        ({"wav.scp": "r a.flac", "text": "u A", "segments": "u q 0 1"}, "q is not in"),
    ],
)
def test_mistakes_are_named(folder, files, message):
    with pytest.raises(BenchError, match=message):
        read_manifest(write(folder, files))


TURNS = "SPEAKER a 1 0.5 2 <NA> <NA> Zoë <NA> <NA>\nspeaker\ta 1 2 1 <NA> <NA> 007\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "other",
    [
        "",
        ";; a comment that is longer than the ten fields which a turn has\n",
        "SPKR-INFO a 1 <NA> <NA> <NA> unknown Zoë <NA> <NA>\n",
        "SPEAKER another 1 0 9 <NA> <NA> x <NA> <NA>\n",
    ],
)
def test_rttm_gives_the_turns_of_its_recording(folder, encoding, other):
    (folder / "a.rttm").write_text(other + TURNS, encoding, newline="\r\n")
    [utterance] = read_manifest(folder)
    assert utterance.turns == ((0.5, 2.5, "Zoë"), (2, 3, "007"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,speaker", "has no line of SPEAKER"),
        (TURNS + "SPEAKER a 1 0 1", "line 3: expected SPEAKER"),
        (TURNS.replace("Zoë", "Zoë Ng"), "line 1: expected SPEAKER"),
        (TURNS.replace("0.5", "0,5"), "line 1: '0,5' is not a number of seconds"),
        (TURNS.replace("2 1", "2 -1"), "line 2: '-1' is not a number of seconds"),
        (TURNS.replace("Zoë", '"Zoë'), "cannot read .* as RTTM"),
        (TURNS.replace("\ta", " b"), "several recordings, and none is named all"),
    ],
)
def test_mistakes_in_rttm_are_named(folder, text, message):
    with pytest.raises(BenchError, match=message):
        read_rttm(write(folder, {"all.rttm": text}))


VALUES = st.none() | st.floats() | st.text() | st.just("a.flac") | st.lists(st.integers())
ENTRIES = st.fixed_dictionaries(
    {"audio_filepath": VALUES, "text": VALUES},
    optional=dict.fromkeys(["language", "offset", "duration"], VALUES),
)


@settings(derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck))
@given(content=st.binary() | ENTRIES.map(lambda entry: json.dumps(entry).encode()))
def test_any_file_is_read_or_refused_with_a_reason(folder, content):
    (folder / "m.jsonl").write_bytes(content)
    with suppress(BenchError):
        assert all(each.path.is_file() for each in read_manifest(folder / "m.jsonl"))
