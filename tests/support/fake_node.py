"""A node without Triton or a model, behind the `Transport` interface.

Its audio is a code: a run of samples with the value n / 100 is the word "wn", and zeros end a
segment. The second pass writes the same words in capitals.

Like a real node, it drops a sequence that gets no request, and gives credit for audio. The finals
of audio that is ahead of the clock take `bulk_seconds` each, and its caller must ask for them.
"""

import asyncio
import contextlib
import json
from collections import deque
from dataclasses import dataclass, field
from itertools import groupby

import msgspec
import numpy as np

from tests.support.audio import RATE
from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final
from tritone_common.protocol.models import ModelInfo, choose_model
from tritone_common.protocol.node_protocol import (
    VERSION,
    Credit,
    NodeInfo,
    StepResult,
    other_version,
    read_event,
)
from tritone_common.protocol.options import CLIP, Options, Resume
from tritone_common.session.interface import Start, now
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.service import Service
from tritone_gateway.settings import Settings

OFFLINE = "clip"  # stands for the model in the requests of a second pass
FLOATS = AudioFormat("f32le")
MOST_OWED = 4  # finals, beyond which a sequence gets no credit


def spoken(*words, seconds=0.5):
    """Each number is a word, and 0 a pause."""
    return np.repeat(np.array(words, np.float32) / 100, round(seconds * RATE))


def text_of(samples):
    return " ".join(f"w{n}" for n, _ in groupby(np.round(samples[::80] * 100).astype(int)) if n)


@dataclass
class _Sequence:
    resume: Resume
    audio: np.ndarray  # from the resume point on
    asked: float = field(default_factory=now)
    credit: Credit = field(default_factory=Credit)
    owed: deque = field(
        default_factory=deque
    )  # when a final is ready, its events, its resume point


class FakeNode:
    """Set `state` to "dead", "frozen" or "draining". `requests` holds all that it was sent."""

    def __init__(self, final_model=None, max_streams=8, version=VERSION, models=()):
        final = final_model and ModelInfo(name=final_model, source=final_model)
        models = list(models) or [ModelInfo(name="first", source="first", final_model=final)]
        self.info = NodeInfo(
            model=models[0].name,
            models=models,
            final_model=final_model,
            max_streams=max_streams,
            expiry_seconds=60,
        )
        self.version = version
        self.state, self.sequences, self.requests = "up", {}, []
        self.delay = self.bulk_seconds = self.silence_step = 0
        self.starts = 0  # of sequences that are no probes
        self.settings = {}  # that it imposes on every sequence
        self.reading_seconds = lambda samples: 0.01
        self.reading = self.most_reading = 0
        self.before = lambda model, samples, parameters: None  # may raise
        self.events = lambda event, samples, parameters: [event]  # may change or add to them

    def parameters(self, model):
        """Those of the requests with speech."""
        return [each for name, samples, each in self.requests if name == model and samples.any()]

    async def infer(self, model, samples, parameters, timeout):
        await asyncio.sleep(0.001)
        while self.state == "frozen":
            await asyncio.sleep(0.1)
        if self.state == "dead":
            self.sequences.clear()
            raise TritoneError("unavailable", "connection refused")
        self.requests.append((model, samples, parameters))
        self.before(model, samples, parameters)
        resume = msgspec.convert(parameters.get("resume", {}), Resume)
        if model == OFFLINE:
            return await self._read(samples, resume, parameters)
        if parameters.get("version", self.version) != self.version:
            raise other_version(f"version {self.version}", f"version {parameters['version']}")
        return msgspec.json.encode(self._step(samples, resume, parameters))

    async def recognize(self, samples, options, live, timeout=None):
        parameters = options.as_parameters(CLIP) | {"background": not live}
        return await self.infer(OFFLINE, samples, parameters, timeout)

    async def is_silent(self, seconds):
        await asyncio.sleep(seconds if self.state == "frozen" else 0)
        return self.state == "frozen"

    async def close(self):
        pass

    async def _read(self, samples, resume, parameters):
        self.reading += 1
        self.most_reading = max(self.most_reading, self.reading)
        await asyncio.sleep(self.reading_seconds(samples))
        self.reading -= 1
        final = _final(0, text_of(samples).upper(), resume.sample, len(samples), "end")
        return list(map(read_event, self.events(final, samples, parameters)))

    def _step(self, samples, resume, parameters):
        key, start = parameters["sequence_id"], {}
        for idle in [k for k, each in self.sequences.items() if self._has_expired(each)]:
            del self.sequences[idle]
        if parameters.get("sequence_start"):
            self.sequences.pop(key, None)
            if self.state == "draining":
                raise TritoneError("shutting_down", "the node is shutting down")
            if len(self.sequences) >= self.info.max_streams and not parameters.get("probe"):
                raise TritoneError("overloaded", "the node is full")
            language = (parameters.get("language") or "").partition("-")[0]
            model = choose_model(self.info.models, parameters.get("model"), language).name
            start = {"node": msgspec.structs.replace(self.info, model=model)}
            start["settings"] = {"model": model} | self.settings
            self.sequences[key] = _Sequence(resume, samples[:0])
            self.starts += not parameters.get("probe")
        if key not in self.sequences:
            raise TritoneError("expired", "the node no longer knows this stream")
        sequence = self.sequences[key]
        if len(samples) > sequence.credit.samples:
            raise TritoneError("too_large", "more audio was sent than the credit allowed")
        sequence.asked, sequence.resume = now(), sequence.resume.later(parameters.get("skip", 0))
        sequence.audio = np.append(sequence.audio, samples)
        partials, events, owed = self._segment(sequence, parameters), [], sequence.owed
        while owed and owed[0][0] <= now():
            events += owed.popleft()[1]
        sequence.credit = Credit(0 if len(owed) > MOST_OWED else RATE, 0.5) if owed else Credit()
        if parameters.get("sequence_end"):
            del self.sequences[key]
        return StepResult(
            events=json.loads(json.dumps(events if owed else events + partials)),
            resume=owed[0][2] if owed else sequence.resume,
            next_samples=RATE // 10,
            silence_step=0 if len(sequence.audio) else self.silence_step,
            credit=sequence.credit,
            streams=len(self.sequences),
            delay=self.delay,
            ticket=parameters["ticket"],
            **start,
        )

    def _has_expired(self, sequence):
        return now() - sequence.asked > self.info.expiry_seconds

    def _segment(self, sequence, parameters):
        """Add the closed segments to those that are owed, and return the open one's partial."""
        while True:
            silence = int(np.argmax(np.append(sequence.audio, 1) != 0))
            _drop(sequence, silence, segments=0)
            length = int(np.argmax(np.append(sequence.audio, 0) == 0))
            if not length:
                return []
            heard, point = sequence.audio[:length], sequence.resume
            reason = "endpoint" if length < len(sequence.audio) else "finalize"
            if reason == "finalize" and not parameters.get("finalize"):
                partial = {"type": "partial", "channel": 0, "segment": point.segment}
                return self.events(partial | {"text": text_of(heard)}, heard, parameters)
            final = _final(point.segment, text_of(heard), point.sample, length, reason)
            ready = sequence.owed[-1][0] if sequence.owed else now()
            ready += self.bulk_seconds if parameters.get("background") else 0
            sequence.owed.append((ready, self.events(final, heard, parameters), point))
            _drop(sequence, length, segments=1)


def _drop(sequence, samples, segments):
    sequence.audio, point = sequence.audio[samples:], sequence.resume
    sequence.resume = Resume(point.sample + samples, point.segment + segments)


def _final(segment, text, first, length, reason):
    stop = first + length
    place = {"start": first / RATE, "end": stop / RATE, "samples": [first, stop], "reason": reason}
    return {"type": "final", "channel": 0, "segment": segment, "text": text, **place}


@contextlib.asynccontextmanager
async def service_of(*nodes, **settings):
    """A gateway without its transports, once it has probed the nodes."""
    by_address = {f"node{index}:1": node for index, node in enumerate(nodes)}

    async def resolve(host, port):
        return set(by_address)

    cluster = Cluster(Settings(**settings), resolve, by_address.get)
    async with cluster.watching():
        await asyncio.sleep(0.1)
        yield Service(Settings(**settings), cluster)


def start(audio=FLOATS, **options):
    return Start(audio, Options(**{"idle_ms": 0} | options))


async def at_its_pace(samples, during=None):
    """Packets of 0.1 s in real time. `during` maps a second to what happens then."""
    for tenth, first in enumerate(range(0, len(samples), RATE // 10)):
        if happening := (during or {}).get(tenth / 10):
            happening()
        yield samples[first : first + RATE // 10].tobytes()
        await asyncio.sleep(0.1)


async def at_once(samples):
    yield samples.tobytes()


async def events_of(service, start, audio):
    return [event async for event in service.transcribe(start, "test", audio)]


def texts(events):
    return [event.text for event in events if isinstance(event, Final)]
