"""What the rows of the comparison share."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perf.support.processes import Usage
from tritone.bench.manifest import Utterance, read_manifest

CPU = "CPU seconds per audio second"
WER = "WER, %"
PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"

Figure = tuple[str, str, float]  # one run's: what was measured, of whom, and its value


@dataclass(frozen=True)
class Plan:
    speech: Path
    model: str
    runs: int
    every: int
    turbo_every: int
    long_seconds: float
    live_seconds: float
    streams: Sequence[int]
    calls: Sequence[int]
    python: Path | None
    zipformer: Path | None
    zipformer_seconds: float

    @property
    def utterances(self) -> list[Utterance]:
        return english(self.speech)


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable[[Plan], Iterator[Figure]]
    plotted: tuple[str, ...]


def cpu_figures(name: str, usage: Usage, audio_seconds: float) -> Iterator[Figure]:
    yield CPU, name, usage.cpu_seconds / audio_seconds
    if len(usage.cpu_by_process) > 1:
        for process, seconds in usage.cpu_by_process.items():
            yield f"... in {process}", name, seconds / audio_seconds


def english(speech: Path) -> list[Utterance]:
    """`speech` is a manifest, or a folder that has one in en/."""
    manifest = speech / "en" if (speech / "en").is_dir() else speech
    return [replace(utterance, language="en") for utterance in read_manifest(manifest)]


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    speech = os.environ.get("TRITONE_TEST_SPEECH")
    parser.add_argument(
        "--speech",
        type=lambda name: Path(name).resolve(),
        default=speech,
        required=not speech,
        help="English speech, as for `tritone bench` (default: TRITONE_TEST_SPEECH)",
    )
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--output", type=Path, default=Path("build/perf"), help="a folder")


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number
