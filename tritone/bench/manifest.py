"""Lists of recordings with their transcripts: JSON Lines, Kaldi's and LibriSpeech's."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tritone.bench.errors import BenchError
from tritone.bench.lines import Line, read_lines, read_seconds
from tritone.bench.rttm import Turn, read_rttm
from tritone_common.audio.names import is_media

_KINDS = "a JSON Lines file, a Kaldi wav.scp, a LibriSpeech folder or a folder with RTTM files"


@dataclass(frozen=True)
class Utterance:
    path: Path
    text: str
    language: str | None = None
    start: float = 0.0  # these two are seconds, for a part of a longer recording
    end: float | None = None
    turns: tuple[Turn, ...] = ()  # who speaks when, if an RTTM file says; from `start` on


def read_manifest(path: Path | str, needs_labels: bool = True) -> list[Utterance]:
    """Also takes a folder that holds a manifest.jsonl or a wav.scp, or else only recordings."""
    path = Path(path)
    if path.is_dir():
        inside = (path / name for name in ("manifest.jsonl", "wav.scp"))
        path = next(filter(Path.is_file, inside), path)
    if path.is_dir():
        utterances = list(_librispeech(path)) or [
            Utterance(each, "")
            for each in _recordings(path)
            if not needs_labels or each.with_suffix(".rttm").is_file()
        ]
    elif path.suffix == ".scp":
        utterances = list(_kaldi(path))
    else:
        utterances = [_from_json(line) for line in read_lines(path, _KINDS)]
    if not utterances:
        raise BenchError(f"{path} lists no recordings: give {_KINDS}")
    return [_with_turns(each, each.path.with_suffix(".rttm")) for each in utterances]


def named_language(tag: str | None) -> str | None:
    """None for one that is to be detected."""
    tag = (tag or "").strip()
    return None if tag.lower() in ("", "auto") else tag


def _from_json(line: Line) -> Utterance:
    try:
        entry = json.loads(line.text)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        raise line.error(f"this is not one JSON object; give {_KINDS}")
    rttm = entry.get("rttm_filepath")
    for key in ("audio_filepath", "text" if rttm is None else "rttm_filepath"):
        if not isinstance(entry.get(key), str):
            raise line.error(f'"{key}" must be given, as a string')
    language = entry.get("language") or ""
    if not isinstance(language, str):
        raise line.error('"language" must be a string, such as "en"')
    start, end = 0.0, None
    if entry.get("offset") is not None:  # without it, `duration` is only a rounded note
        start = read_seconds(entry["offset"], line)
        if entry.get("duration") is not None:
            end = start + read_seconds(entry["duration"], line)
    path = _audio(entry["audio_filepath"], line)
    text = entry.get("text")
    text = text if isinstance(text, str) and text != "-" else ""  # NeMo writes "-" for none
    utterance = Utterance(path, text, named_language(language), start, end)
    return utterance if rttm is None else _with_turns(utterance, _audio(rttm, line))


def _with_turns(utterance: Utterance, rttm: Path) -> Utterance:
    if utterance.turns or not rttm.is_file():
        return utterance
    first, stop = utterance.start, math.inf if utterance.end is None else utterance.end
    turns = (
        Turn(max(start, first) - first, min(end, stop) - first, speaker)
        for start, end, speaker in read_rttm(rttm, utterance.path.stem)
        if end > first and start < stop
    )
    return replace(utterance, turns=tuple(turns))


def _recordings(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [path for path in paths if is_media(path) and not path.name.startswith("._")]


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


def _segment(line: Line) -> tuple[str, float, float | None]:
    fields = line.text.split()
    if len(fields) != 3:
        raise line.error("expected an utterance, a recording, a start and an end")
    recording, start, end = fields
    to_the_end = re.fullmatch(r"-1(\.0*)?", end)
    return recording, read_seconds(start, line), None if to_the_end else read_seconds(end, line)


def _librispeech(folder: Path) -> Iterator[Utterance]:
    for transcripts in sorted(folder.rglob("*.trans.txt")):
        if transcripts.name.startswith("._"):  # what macOS leaves beside each file in an archive
            continue
        for key, line in _table(transcripts).items():
            suffix = ".wav" if (transcripts.parent / f"{key}.wav").is_file() else ".flac"
            yield Utterance(_audio(key + suffix, line), line.text)


def _table(file: Path) -> dict[str, Line]:
    """What follows the first word of each line, by that word."""
    table: dict[str, Line] = {}
    for line in read_lines(file, _KINDS):
        key, *rest = line.text.split(maxsplit=1)
        if key in table:
            raise line.error(f"{key} is also on line {table[key].number}")
        table[key] = Line(file, line.number, "".join(rest))
    return table


def _audio(name: str, line: Line) -> Path:
    """Beside the list, or else from the working folder, as Kaldi's recipes have it."""
    for spelling in (name, name.replace("\\", "/")):
        for path in (line.file.parent / spelling, Path(spelling)):
            try:
                if path.is_file():
                    return path
            except OSError as error:
                raise line.error(f"cannot read {name!r}: {error.strerror}") from None
    raise line.error(f"there is no file {name!r}")
