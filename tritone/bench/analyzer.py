"""Runs NVIDIA's perf_analyzer against a node's ensembles, on real speech."""

import base64
import csv
import json
import secrets
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tritone.bench.clips import Clip, to_bytes
from tritone.bench.errors import BenchError
from tritone_common.audio import SAMPLE_RATE, Samples

_RECORDING_SECONDS = 6.0
_MOST_RECORDINGS = 32
_SEQUENCE_IDS = 1 << 20  # for each run, as equal ids would end each other's sequences
_LONGEST_WAIT_SECONDS = 600  # beyond the windows, for the last answers

REQUEST_SECONDS = {"streaming_asr": 0.5, "offline_asr": _RECORDING_SECONDS}


@dataclass(frozen=True)
class Measurement:
    ensemble: str
    concurrency: int
    audio_seconds_per_second: float
    p50_ms: float  # of a request
    p95_ms: float


def write_inputs(clips: Iterable[Clip], folder: Path) -> None:
    """Joined and cut to equal lengths, so that a number of requests is an amount of audio."""
    size, audio = to_bytes(_RECORDING_SECONDS), b""
    for clip in clips:
        if len(audio := audio + clip.audio) >= _MOST_RECORDINGS * size:
            break
    count = min(max(len(audio) // size, 1), _MOST_RECORDINGS)
    samples = np.resize(np.frombuffer(audio, "<i2"), (count, size // 2))
    recordings = samples.astype(np.float32) / 32768
    chunks = recordings.reshape(count, -1, round(REQUEST_SECONDS["streaming_asr"] * SAMPLE_RATE))
    inputs = {
        "streaming_asr": [list(map(_request, sequence)) for sequence in chunks],
        "offline_asr": list(map(_request, recordings)),
    }
    for ensemble, data in inputs.items():
        (folder / f"{ensemble}.json").write_text(json.dumps({"data": data}))


def _request(samples: Samples) -> dict[str, object]:
    return {
        "WAV": {"b64": base64.b64encode(samples.tobytes()).decode()},
        "WAV_LENS": [len(samples)],
    }


@dataclass(frozen=True)
class Analyzer:
    program: Sequence[str]
    triton: str
    folder: Path  # of `write_inputs`
    window: float  # seconds; a measurement takes three
    language: str | None = None

    def measure(self, ensemble: str, concurrency: int) -> Measurement:
        report, seconds = self.folder / "report.csv", REQUEST_SECONDS[ensemble]
        report.unlink(missing_ok=True)
        first_id = 1 + secrets.randbelow(2**31 - 1 - _SEQUENCE_IDS)  # it reads them as an int32
        output = self._run(
            *("-m", ensemble, "-i", "grpc", "-u", self.triton, "-f", str(report)),
            *(["--streaming"] if ensemble == "streaming_asr" else []),
            f"--input-data={self.folder / ensemble}.json",
            f"--shape=WAV:1,{round(seconds * SAMPLE_RATE)}",
            "--shape=WAV_LENS:1,1",
            *([f"--request-parameter=language:{self.language}:string"] if self.language else []),
            f"--sequence-id-range={first_id}:{first_id + _SEQUENCE_IDS}",
            f"--concurrency-range={concurrency}",
            f"--measurement-interval={round(1000 * self.window)}",
            "--stability-percentage=999",  # so three windows, however uneven the speech
        )
        if not report.exists():
            raise BenchError(f"perf_analyzer measured nothing:\n{output}")
        row = next(csv.DictReader(report.read_text().splitlines()))
        p50, p95 = (float(row[f"{each} latency"]) / 1000 for each in ("p50", "p95"))
        speed = float(row["Inferences/Second"]) * seconds
        return Measurement(ensemble, concurrency, speed, p50, p95)

    def _run(self, *arguments: str) -> str:
        try:
            run = subprocess.run(
                [*self.program, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=12 * self.window + _LONGEST_WAIT_SECONDS,
            )
        except OSError as error:
            raise BenchError(f"cannot run {self.program[-1]}: {error.strerror}") from None
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"perf_analyzer had not ended after {error.timeout:g} s") from None
        if run.returncode:
            raise BenchError(f"perf_analyzer failed:\n{run.stdout.strip()}")
        return run.stdout.strip()
