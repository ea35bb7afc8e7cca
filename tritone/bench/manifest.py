"""Lists of recordings with their transcripts: JSON Lines, Kaldi's and LibriSpeech's."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritone.bench.errors import BenchError

_BYTE_ORDER_MARKS = {  # UTF-32's first, as it begins like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_KINDS = "a JSON Lines file, a Kaldi wav.scp or a LibriSpeech folder"


@dataclass(frozen=True)
class Utterance:
    path: Path
    text: str
    language: str | None = None
    start: float = 0.0  # these two are seconds, for a part of a longer recording
    end: float | None = None


@dataclass(frozen=True)
class _Line:
    file: Path
    number: int
    text: str

    def error(self, problem: str) -> BenchError:
        return BenchError(f"{self.file}, line {self.number}: {problem}")


def read_manifest(path: Path | str) -> list[Utterance]:
    """Also takes a folder that holds a manifest.jsonl or a wav.scp."""
    path = Path(path)
    if path.is_dir():
        inside = (path / name for name in ("manifest.jsonl", "wav.scp"))
        path = next(filter(Path.is_file, inside), path)
    if path.is_dir():
        utterances = list(_librispeech(path))
    elif path.suffix == ".scp":
        utterances = list(_kaldi(path))
    else:
        utterances = [_from_json(line) for line in _lines(path)]
    if not utterances:
        raise BenchError(f"{path} lists no recordings: give {_KINDS}")
    return utterances


def named_language(tag: str | None) -> str | None:
    """None for one that is to be detected."""
    tag = (tag or "").strip()
    return None if tag.lower() in ("", "auto") else tag


def _from_json(line: _Line) -> Utterance:
    try:
        entry = json.loads(line.text)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        raise line.error(f"this is not one JSON object; give {_KINDS}")
    for key in ("audio_filepath", "text"):
        if not isinstance(entry.get(key), str):
            raise line.error(f'"{key}" must be given, as a string')
    language = entry.get("language") or ""
    if not isinstance(language, str):
        raise line.error('"language" must be a string, such as "en"')
    start, end = 0.0, None
    if entry.get("offset") is not None:  # without it, `duration` is only a rounded note
        start = _seconds(entry["offset"], line)
        if entry.get("duration") is not None:
            end = start + _seconds(entry["duration"], line)
    path = _audio(entry["audio_filepath"], line)
    return Utterance(path, entry["text"], named_language(language), start, end)


def _kaldi(scp: Path) -> Iterator[Utterance]:
    recordings, texts = _table(scp), _table(scp.with_name("text"))
    segments = scp.with_name("segments")
    cut = segments.exists()
    for key, line in (_table(segments) if cut else recordings).items():
        if key not in texts:
            raise line.error(f"{key} has no transcript in {scp.with_name('text')}")
        recording, start, end = _segment(line) if cut else (key, 0.0, None)
        if recording not in recordings:
            raise line.error(f"{recording} is not in {scp}")
        source = recordings[recording]
        if source.text.endswith("|"):
            raise source.error("commands are never run: write the audio to a file and list that")
        yield Utterance(_audio(source.text, source), texts[key].text, None, start, end)


def _segment(line: _Line) -> tuple[str, float, float | None]:
    fields = line.text.split()
    if len(fields) != 3:
        raise line.error("expected an utterance, a recording, a start and an end")
    recording, start, end = fields
    to_the_end = re.fullmatch(r"-1(\.0*)?", end)
    return recording, _seconds(start, line), None if to_the_end else _seconds(end, line)


def _librispeech(folder: Path) -> Iterator[Utterance]:
    for transcripts in sorted(folder.rglob("*.trans.txt")):
        if transcripts.name.startswith("._"):  # what macOS leaves beside each file in an archive
            continue
        for key, line in _table(transcripts).items():
            suffix = ".wav" if (transcripts.parent / f"{key}.wav").is_file() else ".flac"
            yield Utterance(_audio(key + suffix, line), line.text)


def _table(file: Path) -> dict[str, _Line]:
    """What follows the first word of each line, by that word."""
    table: dict[str, _Line] = {}
    for line in _lines(file):
        key, *rest = line.text.split(maxsplit=1)
        if key in table:
            raise line.error(f"{key} is also on line {table[key].number}")
        table[key] = _Line(file, line.number, "".join(rest))
    return table


def _lines(file: Path) -> Iterator[_Line]:
    """Those that are not blank."""
    try:
        data = file.read_bytes()
        marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
        content = data.decode(next(marked, "utf-8"))
    except OSError as error:
        raise BenchError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise BenchError(f"{file} is not UTF-8 text: save it as that, and give {_KINDS}")
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, text in enumerate(re.split(r"\r\n|\r|\n", content), 1):
        if text := text.lstrip("\ufeff").strip():
            yield _Line(file, number, text)


def _audio(name: str, line: _Line) -> Path:
    """Beside the list, or else from the working folder, as Kaldi's recipes have it."""
    for spelling in (name, name.replace("\\", "/")):
        for path in (line.file.parent / spelling, Path(spelling)):
            try:
                if path.is_file():
                    return path
            except OSError as error:
                raise line.error(f"cannot read {name!r}: {error.strerror}") from None
    raise line.error(f"there is no file {name!r}")


def _seconds(value: object, line: _Line) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise line.error(f"{value!r} is not a number of seconds")
    return seconds
