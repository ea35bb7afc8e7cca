"""What the server around the model costs.

The node runs the tiny transducer stand-in, which answers every 320 ms as a real one does.
"""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import uvloop

from perf.compare.rows import PARAKEET, Figure, Plan, Row
from perf.support.callers import BYTES_PER_SECOND, TINY_TRANSDUCER, clip
from perf.support.chorus import Heard, chorus
from perf.support.processes import Server, tritone

AROUND = "CPU ms per stream-second, without the recognizer"
WHOLE = "CPU ms per stream-second"
MEMORY = "Proportional set size, MB"
LATE = "The last stream's close after its audio, s"

_SPEAKING, _SPEECH_SECONDS = 40, 15
_SILENT, _SILENCE_SECONDS = 1_000, 8
_QUIET = 200
_KEEP_ALIVE_SECONDS = 25  # a stream that sends nothing must outlast one
_SETTLING_SECONDS, _IDLE_SECONDS = 3, 20
_LISTENING, _LISTENING_SECONDS = 12, 12


def overhead(plan: Plan) -> Iterator[Figure]:
    speech = (clip() * _SPEECH_SECONDS)[: _SPEECH_SECONDS * BYTES_PER_SECOND]
    for _ in range(plan.runs):
        with _tiny(plan) as server:
            heard = uvloop.run(chorus(server, _SPEAKING, speech))
        yield from _costs("Tritone", heard, _SPEAKING * _SPEECH_SECONDS)
        yield "Finals", "Tritone", heard.finals


def memory(plan: Plan) -> Iterator[Figure]:
    for run in range(1 + plan.runs):
        with tritone("serve", f"--model={plan.model}", cores=2) as server:
            time.sleep(_SETTLING_SECONDS)
            if run:  # the first may have prepared the model
                size = sum(each.memory_full_info().pss for each in server.tree)
                yield MEMORY, "Tritone", size / 1e6


def silence(plan: Plan) -> Iterator[Figure]:
    """Digital silence is what a muted line sends. A quiet room must still be listened to."""
    size, room = _SILENCE_SECONDS * BYTES_PER_SECOND, _room(_SILENCE_SECONDS)
    crowds = [("muted", _SILENT, bytes(size), 0), ("in a quiet room", _QUIET, room, 0)]
    with _tiny(plan) as server:
        for kind, streams, audio, hold in [
            *crowds * plan.runs,
            ("sending nothing", _SILENT, b"", _KEEP_ALIVE_SECONDS),
        ]:
            name = f"Tritone, {streams} {kind}"
            heard = uvloop.run(chorus(server, streams, audio, hold))
            yield from _costs(name, heard, streams * (hold or _SILENCE_SECONDS))


def speech_events(plan: Plan) -> Iterator[Figure]:
    """The node's own probes count too."""
    with tritone("serve", f"--model={PARAKEET}", python=plan.python) as server:
        for _ in range(plan.runs):
            for name, is_on in {"Without": False, "With speech_events": True}.items():
                room = _room(_LISTENING_SECONDS)
                heard = uvloop.run(chorus(server, _LISTENING, room, speech_events=is_on))
                yield WHOLE, name, 1000 * heard.usage.cpu_seconds / _LISTENING / _LISTENING_SECONDS
        with server.measured(memory=False) as usage:
            time.sleep(_IDLE_SECONDS)
    for part, cpu in {"all": usage.cpu_seconds, **usage.cpu_by_process}.items():
        yield f"CPU ms per second in {part}", "No stream", 1000 * cpu / _IDLE_SECONDS


def _room(seconds: int) -> bytes:
    noise = np.random.default_rng(0).normal(0, 30, seconds * BYTES_PER_SECOND // 2)
    return noise.astype("<i2").tobytes()


def _costs(name: str, heard: Heard, stream_seconds: float) -> Iterator[Figure]:
    each = {part: 1000 * cpu / stream_seconds for part, cpu in heard.usage.cpu_by_process.items()}
    yield AROUND, name, sum(cost for part, cost in each.items() if "recognizer" not in part)
    for part, cost in each.items():
        if not part.startswith(("offline", "sh")):
            yield f"... in {part}", name, cost
    yield LATE, name, heard.late
    yield "The load behind its own pace, at most, s", name, heard.sent_late
    yield "Streams that ended well", name, heard.done


@contextmanager
def _tiny(plan: Plan) -> Iterator[Server]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    flags = f"--model={TINY_TRANSDUCER}", f"--max-streams={_SILENT}"
    with tritone("serve", *flags, python=plan.python) as server:
        yield server


ROWS = {
    "overhead": Row("Around the model, 40 live streams", overhead, (AROUND,)),
    "memory": Row("Idle memory on two cores", memory, (MEMORY,)),
    "silence": Row("Streams without speech", silence, (LATE,)),
    "speech-events": Row("Parakeet, 12 quiet streams", speech_events, (WHOLE,)),
}
