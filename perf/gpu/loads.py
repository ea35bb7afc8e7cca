"""The servers that `make perf-gpu` starts, and the files and live streams that it sends them."""

import asyncio
import itertools
import multiprocessing
import resource
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from perf.compare.files import SPEED, joined
from perf.compare.rows import PARAKEET
from perf.support import tools
from perf.support.processes import CORES, tritone
from tritone.bench.clips import Clip, load_clips, sample_speech
from tritone.bench.files import score, transcribe_all
from tritone.bench.live import Bounds, Caller, Load, Trial, run_trial
from tritone.bench.manifest import Utterance
from tritone.bench.target import Tritone

Figure = tuple[str, float]

_ZIPFORMER = "zipformer-66m"  # the stand-in, which is built at first use
_PACKET_SECONDS = 0.1


@dataclass(frozen=True)
class Plan:
    device: str
    precision: str
    file_models: Sequence[str]
    live_models: Sequence[str]
    connections: int
    utterances: int
    long_files: int
    long_seconds: float
    streams: Sequence[int]
    live_seconds: float
    senders: int  # processes, since one cannot keep up a thousand streams
    workers: int
    stage_instances: int
    instances: int
    max_batch_size: int


_SHARE = max(1, len(CORES) // 4)
FULL = Plan(
    device="cuda",
    precision="fp16",
    file_models=(PARAKEET, "openai/whisper-large-v3-turbo", _ZIPFORMER),
    live_models=(_ZIPFORMER, PARAKEET, "openai/whisper-base"),
    connections=128,
    utterances=4000,
    long_files=128,
    long_seconds=300,
    streams=(125, 250, 500, 1000),
    live_seconds=30,
    senders=_SHARE,
    workers=_SHARE,
    stage_instances=_SHARE,
    instances=1,
    max_batch_size=64,
)
REHEARSAL = Plan(
    device="cpu",
    precision="fp32",
    file_models=("tests/models/parakeet-tdt",),
    live_models=("tests/models/zipformer",),
    connections=4,
    utterances=6,
    long_files=2,
    long_seconds=20,
    streams=(3,),
    live_seconds=5,
    senders=2,
    workers=2,
    stage_instances=2,
    instances=1,
    max_batch_size=4,
)


@contextmanager
def serving(plan: Plan, model: str, fixed_shapes: bool) -> Iterator[str]:
    """Yields the server's URL. It shares all the cores with the load."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    source = tools.zipformer_stand_in() if model == _ZIPFORMER else model
    passed = ("device", "precision", "workers", "stage_instances", "instances", "max_batch_size")
    flags = [f"--{name.replace('_', '-')}={getattr(plan, name)}" for name in passed]
    flags += [f"--model={source}", f"--max-streams={max(plan.connections, *plan.streams)}"]
    with tritone("serve", *flags, *["--fixed-shapes"] * fixed_shapes, cores=len(CORES)) as server:
        yield server.said["url"]


def files(plan: Plan, url: str, speech: Sequence[Utterance]) -> Iterator[Figure]:
    short = itertools.cycle(load_clips(speech))
    for name, clips in {
        "utterances": list(itertools.islice(short, plan.utterances)),
        "long files": [joined(speech, plan.long_seconds)] * plan.long_files,
    }.items():
        for _ in range(2):  # the first time makes the plans and the CUDA graphs
            batch = asyncio.run(transcribe_all(Tritone(url), clips, plan.connections))
        yield f"{SPEED}, {name}", 1 / batch.real_time_factor
        yield f"WER, %, {name}", score(batch.transcripts[: len(speech)])["en"].percent


def live(plan: Plan, url: str, speech: Sequence[Utterance]) -> Iterator[Figure]:
    """Stops at the first number of streams that does not hold."""
    play = partial(_play, url, sample_speech(speech), plan.live_seconds)
    held = 0
    with ProcessPoolExecutor(plan.senders, multiprocessing.get_context("spawn")) as senders:

        def trial(streams: int) -> Trial:
            shares = (len(range(n, streams, plan.senders)) for n in range(plan.senders))
            return Trial.of([*itertools.chain(*senders.map(play, filter(None, shares)))], streams)

        trial(min(plan.streams))  # to warm up
        for streams in sorted(plan.streams):
            tried = trial(streams)
            yield f"{streams} streams: end of speech to final, p95, s", tried.final.p95
            yield f"{streams} streams: between partials, p50, s", tried.partial_interval.p50
            yield f"{streams} streams: failed", tried.failures.total()
            yield f"{streams} streams: the senders' greatest delay, s", tried.behind
            if not tried.holds(Bounds()):
                break
            held = streams
    yield "Streams held", held


def _play(url: str, clips: Sequence[Clip], seconds: float, streams: int) -> Sequence[Caller]:
    load = Load(seconds, packet=_PACKET_SECONDS)
    return asyncio.run(run_trial(Tritone(url), clips, streams, load)).callers
