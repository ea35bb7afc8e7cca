"""Adapts the engine's stages to Triton's Python backend.

The `model.py` files of stored repositories import these classes by name.
"""

import json
import logging
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import triton_python_backend_utils as pb

from tritone.engine.audio import NO_SAMPLES
from tritone.engine.audio.end_of_turn import SmartTurn
from tritone.engine.audio.vad import Silero
from tritone.engine.families import Family
from tritone.engine.runtime import Runtime
from tritone.engine.speakers.embedder import Embedder
from tritone.engine.stages.detokenizer import Detokenizer, Reply, Writer
from tritone.engine.stages.embedding import SpeakerTrack
from tritone.engine.stages.features import Features
from tritone.engine.stages.job_queue import QueueThread
from tritone.engine.stages.messages import Envelope, Hypotheses, Segments
from tritone.engine.stages.recognizer import Loaded, Recognizer
from tritone.engine.stages.requests import Chunk, cut_rows
from tritone.engine.stages.served import FINAL_MODEL, ByModel, Part, Served
from tritone.engine.stages.streams import explain
from tritone.engine.text.formatter import Formatter
from tritone.engine.text.punctuation import Punctuator
from tritone.node import layout
from tritone.node.models.aliases import recipe_options
from tritone.node.pauses import Pulse
from tritone.node.relay import relay
from tritone_common.process.shared_counter import SqliteCounter
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.node_protocol import RequestFlags, mixed_up, take_version

Request = Any
Response = Any
Row = TypeVar("Row")
Answer = TypeVar("Answer")

_SWEEP_SECONDS = 5

_encode = msgspec.msgpack.Encoder().encode
_read_segments = msgspec.msgpack.Decoder(Segments).decode
_read_hypotheses = msgspec.msgpack.Decoder(Hypotheses).decode


class _Gauge:
    """Models that use the same name add to the same gauge."""

    def __init__(self, name: str, description: str) -> None:
        kind = pb.MetricFamily.GAUGE
        self._family = pb.MetricFamily(name=name, description=description, kind=kind)
        self._metric, self._reported = self._family.Metric(labels={}), 0

    def report(self, value: int) -> None:
        if value != self._reported:
            self._metric.increment(value - self._reported)
            self._reported = value


class _Adapter:
    def initialize(self, args: dict[str, str]) -> None:
        logging.basicConfig(format=f"{layout.LOG_PREFIX}%(message)s")
        config = json.loads(args["model_config"])
        self.parameters = {key: each["string_value"] for key, each in config["parameters"].items()}
        layout.check_format(self.parameters.get("format"))
        self._format = int(self.parameters["format"])
        self.folder = Path(args["model_repository"], args["model_version"])
        self._models: dict[str | None, Path] = {None: self.folder / layout.MODEL}
        self._models.update((each.name, each) for each in self.folder.glob(f"{layout.EXTRA}/*/"))
        self.is_live = layout.is_live(args["model_name"])
        self.max_batch_size: int = config["max_batch_size"]
        self.has_siblings = sum(group["count"] for group in config["instance_group"]) > 1
        self._turn = threading.Lock()
        self._recordings = _Gauge(layout.RECORDINGS_METRIC, "offline_asr's requests in the stages")
        # A clip has no id by which a later stage could check whose an answer is.
        is_checked = self.is_live and not isinstance(self, DetokenizerAdapter)
        self._pulse = None if is_checked else Pulse(partial(_give_up, args["model_name"]))

    def execute(self, requests: Sequence[Request]) -> list[Response]:
        with self._pulse or nullcontext(), self._turn:
            if self.is_live:
                return self.answer(requests)
            self._recordings.report(len(requests))
            try:
                return self.answer(requests)
            finally:
                self._recordings.report(0)

    def answer(self, requests: Sequence[Request]) -> list[Response]:
        raise NotImplementedError

    def expire_when_idle(self) -> None:
        """A stage drops abandoned streams as it answers, but a sibling may get all the requests."""

        def sweep() -> None:
            while True:
                time.sleep(_SWEEP_SECONDS)
                with self._turn:
                    self.answer([])

        if self.is_live and self.has_siblings:
            threading.Thread(target=sweep, name="sweep", daemon=True).start()

    def for_each_model(self, make: Callable[[Family, Path], Part]) -> ByModel[Part]:
        return {name: make(Family.of(folder), folder) for name, folder in self._models.items()}

    def add_final_model(self) -> None:
        if self.is_live and (final := layout.final_model(self.folder, self._format)):
            self._models[FINAL_MODEL] = final


class FeaturesAdapter(_Adapter):
    def initialize(self, args: dict[str, str]) -> None:
        super().initialize(args)
        served = msgspec.json.decode(self.parameters["offer"], type=Served)
        self.add_final_model()
        traits = self.for_each_model(lambda family, folder: family.description.traits(folder))
        turn = SmartTurn(graph) if (graph := self.folder / layout.TURN).exists() else None
        counter = None
        if self.is_live and self.has_siblings:
            counter = SqliteCounter(_counter_file(args["model_name"]), args["model_instance_name"])
        silero = Silero(self.folder / layout.VAD)
        self._stage = Features(traits, silero, served, end_of_turn=turn, counter=counter)
        self._streams = _Gauge(layout.ADMITTED_METRIC, "Streams whose end has yet to come in")
        self.expire_when_idle()

    def answer(self, requests: Sequence[Request]) -> list[Response]:
        answers = _by_request(self._stage.process, list(map(self._chunks, requests)))
        self._streams.report(self._stage.open_streams)
        return [_pass_on("SEGMENTS", rows) for rows in answers]

    def _chunks(self, request: Request) -> list[Chunk]:
        tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        wav, lengths = tensors.pop("WAV"), tensors.pop("WAV_LENS")[:, 0].tolist()
        parameters = _parameters(request)
        chunk = Chunk(NO_SAMPLES, parameters)
        if self.is_live:
            place = _place_in_sequence(request)
            chunk = replace(chunk, stream=place.stream, start=place.start, end=place.end)
        # A clip with a resume point is the second pass of a stream that is still open.
        is_newcomer = chunk.start and (self.is_live or "resume" not in chunk.parameters)
        is_newcomer |= "detect" in chunk.parameters  # nothing waits for those, so they end now
        try:
            if chunk.start:
                take_version(parameters)
            if is_newcomer and (self.folder / layout.DRAINING).exists():
                raise TritoneError("shutting_down", "the node is shutting down")
            rows = cut_rows(wav, lengths)
        except TritoneError as refusal:
            return [replace(chunk, error=refusal)] * len(lengths)
        return [
            replace(
                chunk, samples=row, parameters={**recipe_options(tensors, i), **chunk.parameters}
            )
            for i, row in enumerate(rows)
        ]


class RecognizerAdapter(_Adapter):
    def initialize(self, args: dict[str, str]) -> None:
        super().initialize(args)
        self._threads: list[QueueThread] = []
        self._process = self._recognizer(args) if self.is_live else relay(self.max_batch_size)

    def answer(self, requests: Sequence[Request]) -> list[Response]:
        answers = _by_request(self._process, list(map(self._read, requests)))
        return [_pass_on("HYPOTHESES", rows) for rows in answers]

    def finalize(self) -> None:
        for thread in self._threads:
            thread.stop()

    def _read(self, request: Request) -> list[Segments]:
        """A stream's messages have its id. A clip's first has none, and the rest are empty."""
        rows = _rows("SEGMENTS", request)
        messages = [_read_segments(row) if row else Segments(Envelope(None)) for row in rows]
        if not self.is_live or (message := messages[0]).envelope.stream is not None:
            return messages
        place = _place_in_sequence(request)
        flags = RequestFlags.take(_parameters(request))
        return [msgspec.structs.replace(message, clip=place, flags=flags)]

    def _recognizer(self, args: dict[str, str]) -> Callable[[Sequence[Segments]], list[Hypotheses]]:
        # Each step of a live search gives up the GIL, and would wait 5 ms to have it back from
        # the threads that tokenize hotwords and read files.
        sys.setswitchinterval(0.0002)
        on_gpu = args["model_instance_kind"] == "GPU"
        runtime = Runtime(
            gpu=int(args["model_instance_device_id"]) if on_gpu else None,
            threads=int(self.parameters["threads"]),
            max_batch_size=self.max_batch_size,
            # Beyond the node's limit, clips have a batch of slots and so do probes.
            max_streams=int(self.parameters["max_streams"]) + 2 * self.max_batch_size,
            fixed_shapes="fixed_shapes" in self.parameters,
        )

        def load(family: Family, folder: Path) -> Loaded:
            return Loaded(family.loading.load(folder, runtime), family.description.traits(folder))

        self.add_final_model()
        stage = Recognizer(self.for_each_model(load), runtime, speakers=self._speakers(runtime))
        stage.warm_up()
        self._threads += map(QueueThread, stage.scheduler.queues.values())
        return stage.process

    def _speakers(self, runtime: Runtime) -> ByModel[Callable[[], SpeakerTrack]] | None:
        if not (self.folder / layout.SPEAKERS).exists():
            return None
        # Each window has a length of its own, for which a GPU would plan the whole network again.
        on_cpu = Runtime(threads=runtime.threads)
        track = partial(SpeakerTrack, Embedder(self.folder / layout.SPEAKERS, on_cpu))
        return self.for_each_model(
            lambda family, folder: partial(track, family.description.vocabulary(folder))
        )


class DetokenizerAdapter(_Adapter):
    def initialize(self, args: dict[str, str]) -> None:
        super().initialize(args)
        punctuation = self.folder / layout.PUNCTUATION
        punctuator = cache(partial(Punctuator, punctuation))

        def writer(family: Family, folder: Path) -> Writer:
            adds_marks = punctuation.exists() and not family.description.traits(folder).punctuates
            formatter = Formatter(punctuator() if adds_marks else None)
            return Writer(family.description.vocabulary(folder), formatter)

        self._stage = Detokenizer(self.for_each_model(writer))
        self._streams = _Gauge(layout.STREAMS_METRIC, "Streams whose end has yet to be answered")
        self.expire_when_idle()

    def answer(self, requests: Sequence[Request]) -> list[Response]:
        # A caller without a ticket could not tell another's answer from its own.
        if self._pulse and not all(_parameters(each).get("ticket") for each in requests):
            self._pulse.watch_transit()
        answers = _by_request(self._stage.process, list(map(self._read, requests)))
        self._streams.report(self._stage.open_streams)
        return list(map(_respond, answers))

    def finalize(self) -> None:
        if self._pulse:
            self._pulse.stop()

    def _read(self, request: Request) -> list[Hypotheses]:
        """Once Triton has given up on a paused model, it may pass on another request's answer."""
        messages = list(map(_read_hypotheses, _rows("HYPOTHESES", request)))
        if not self.is_live or messages[0].envelope.stream == request.correlation_id():
            return messages
        failure = msgspec.structs.replace(_place_in_sequence(request), error=explain(mixed_up()))
        return [Hypotheses(failure)]


def _give_up(stage: str) -> None:
    """Only a stage that never answers again is sure not to answer the wrong caller."""
    logging.error("%s stood still while a batch may have been under way, and exits", stage)
    os._exit(1)


def _counter_file(model: str) -> Path:
    """The same for all instances in one Triton, which is their parent."""
    return Path(tempfile.gettempdir(), f"tritone-{model}-{os.getppid()}.counter")


def _by_request(
    process: Callable[[Sequence[Row]], list[Answer]], requests: Sequence[Sequence[Row]]
) -> list[list[Answer]]:
    """Process all the requests' rows as one batch."""
    answers = iter(process([row for rows in requests for row in rows]))
    return [[next(answers) for _ in rows] for rows in requests]


def _parameters(request: Request) -> dict[str, object]:
    parameters: dict[str, object] = json.loads(request.parameters() or "{}")
    return parameters


def _place_in_sequence(request: Request) -> Envelope:
    start = bool(request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START)
    end = bool(request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END)
    return Envelope(request.correlation_id(), start, end)


def _rows(name: str, request: Request) -> Sequence[bytes]:
    rows: Sequence[bytes] = pb.get_input_tensor_by_name(request, name).as_numpy()[:, 0]
    return rows


def _pass_on(name: str, messages: Sequence[object]) -> Response:
    rows = np.array([[_encode(message)] for message in messages], object)
    return pb.InferenceResponse([pb.Tensor(name, rows)])


def _respond(replies: Sequence[Reply]) -> Response:
    if error := next((reply.error for reply in replies if reply.error), None):
        return _failure(error)
    return pb.InferenceResponse(
        [
            pb.Tensor("TRANSCRIPTS", np.array([reply.transcript for reply in replies], object)),
            pb.Tensor("RESULT", np.array([reply.result for reply in replies], object)),
        ]
    )


def _failure(error: str) -> Response:
    code = {
        "internal": pb.TritonError.INTERNAL,
        "unavailable": pb.TritonError.UNAVAILABLE,
        "overloaded": pb.TritonError.UNAVAILABLE,
        "shutting_down": pb.TritonError.UNAVAILABLE,
    }.get(error.partition(":")[0], pb.TritonError.INVALID_ARG)
    return pb.InferenceResponse(error=pb.TritonError(error, code))
