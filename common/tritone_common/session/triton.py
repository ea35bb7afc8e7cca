"""Calls a node over gRPC.

Requests are filled in as protobuf, without `tritonclient`'s wrappers and their copies.
"""

import asyncio
import contextlib
import json
import struct
from collections.abc import Mapping
from typing import Any

import grpc
import msgspec
from tritonclient.grpc import service_pb2

from tritone_common.protocol.audio_format import NO_SAMPLES, Samples
from tritone_common.protocol.errors import TritoneError, error_in
from tritone_common.protocol.node_protocol import (
    CLIP_DETOKENIZER,
    CLIP_FEATURES,
    FEATURES,
    RECOGNIZER,
    STREAMING,
    VERSION,
    Credit,
    NodeFinal,
    Result,
    StepResult,
    mixed_up,
    new_sequence_id,
    other_version,
    read_event,
)
from tritone_common.protocol.options import CLIP, LIVE, Options
from tritone_common.session.interface import Transport

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # A restarted node should be found within a second; gRPC would back off for two minutes.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
]
_ABANDON_TIMEOUT_S = 10

_OUTPUTS = {FEATURES: "SEGMENTS", CLIP_FEATURES: "SEGMENTS", RECOGNIZER: "HYPOTHESES"}

_read_step = msgspec.json.Decoder(StepResult).decode


class Triton:
    """A `Transport`. A node that cannot be reached, or is too slow, gives `unavailable`."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._channel = grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS)
        self._model_infer = self._channel.unary_unary(
            "/inference.GRPCInferenceService/ModelInfer",
            request_serializer=service_pb2.ModelInferRequest.SerializeToString,
            response_deserializer=service_pb2.ModelInferResponse.FromString,
        )
        self._server_live = self._channel.unary_unary("/inference.GRPCInferenceService/ServerLive")
        self._endings: set[asyncio.Task[None]] = set()

    async def infer(
        self, model: str, samples: Samples, parameters: Mapping[str, object], timeout: float | None
    ) -> bytes:
        return await self._call(_audio_request(model, samples, parameters), timeout)

    async def recognize(
        self, samples: Samples, options: Options, live: bool, timeout: float | None = None
    ) -> list[NodeFinal]:
        """It calls the stages itself, since `offline_asr` would make it wait for other callers."""
        parameters = options.as_parameters(CLIP) | {"ticket": (ticket := new_sequence_id())}
        if options.one_segment:  # a draining node knows a second pass by it, even at sample 0
            parameters["resume"] = msgspec.to_builtins(options.resume)
        if options.resume.earlier:
            parameters["earlier"] = True
        segments = await self.infer(CLIP_FEATURES, samples, parameters, timeout)
        hypotheses = await self._await_recognizer(segments, live, timeout)
        writing = _message_request(CLIP_DETOKENIZER, hypotheses, {"ticket": ticket})
        answer = await self._call(writing, timeout)
        check_ticket(result := msgspec.json.decode(answer, type=Result), ticket)
        events = map(read_event, result.events)
        return [event for event in events if isinstance(event, NodeFinal)]

    async def is_silent(self, seconds: float) -> bool:
        try:
            await self._server_live(b"", timeout=seconds)
        except grpc.aio.AioRpcError as error:
            return bool(error.code() == grpc.StatusCode.DEADLINE_EXCEEDED)
        return False

    async def close(self) -> None:
        await asyncio.gather(*self._endings)
        await self._channel.close()

    async def _await_recognizer(self, segments: bytes, live: bool, timeout: float | None) -> bytes:
        sequence = {"sequence_id": new_sequence_id(), "background": not live}
        opening = _message_request(RECOGNIZER, segments, sequence | {"sequence_start": True})
        asking = asyncio.create_task(self._call(opening, timeout))
        try:
            # A cancelled request would leave the sequence in an unknown state, so it runs on.
            while (credit := _peek(await asyncio.shield(asking)).result.credit) != Credit():
                await asyncio.sleep(credit.poll_after or 0)
                poll = _message_request(RECOGNIZER, b"", sequence)
                asking = asyncio.create_task(self._call(poll, timeout))
            return asking.result()
        finally:
            self._endings.add(ending := asyncio.create_task(self._end(sequence, asking)))
            ending.add_done_callback(self._endings.discard)

    async def _end(self, sequence: dict[str, int], last: asyncio.Task[bytes]) -> None:
        end = _message_request(RECOGNIZER, b"", sequence | {"sequence_end": True})
        with contextlib.suppress(TritoneError, TimeoutError):
            async with asyncio.timeout(_ABANDON_TIMEOUT_S):
                await asyncio.gather(last, return_exceptions=True)
                await self._call(end, None)

    async def _call(self, request: Any, timeout: float | None) -> bytes:
        try:
            response = await self._model_infer(request, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            raise self._explain(error.code(), error.details() or "") from None
        except grpc.aio.UsageError:
            raise TritoneError("unavailable", "the connection to the node was closed") from None
        result: bytes = response.raw_output_contents[0][4:]  # after its length
        return result

    def _explain(self, status: grpc.StatusCode, details: str) -> TritoneError:
        if "unknown option" in details:  # ours have been checked, so it does not know `version`
            return other_version("an earlier version", f"version {VERSION}")
        if error := error_in(details):
            return error
        if "must specify the START flag" in details:  # Triton's own words, with no code
            return TritoneError("expired", "the node no longer knows this stream")
        is_between_stages = details.startswith("in ensemble")  # and so no fault of the request
        if status == grpc.StatusCode.INVALID_ARGUMENT and not is_between_stages:
            return TritoneError("invalid_argument", details)
        return TritoneError("unavailable", f"the node at {self._address} failed: {details}")


class NodeSequence:
    """One mono stream on `streaming_asr`. Await each call before making the next."""

    def __init__(self, transport: Transport, timeout: float | None = None, id: int = 0) -> None:
        """With an `id`, it stands for a sequence that another process left open."""
        self._transport, self._timeout = transport, timeout
        self.id = id or new_sequence_id()
        self._is_open = bool(id)

    async def send(
        self,
        samples: Samples = NO_SAMPLES,
        *,
        start: Options | None = None,
        end: bool = False,
        **flags: int,
    ) -> StepResult:
        """`flags` are those of `RequestFlags`. After a failure, call `abandon`."""
        flags |= {"sequence_start": bool(start), "sequence_end": end, "ticket": self.id}
        parameters = start.as_parameters(LIVE) | {"version": VERSION} if start else {}
        parameters.update({name: each for name, each in flags.items() if each}, sequence_id=self.id)
        self._is_open = True
        check_ticket(result := await self._infer(samples, parameters), self.id)
        self._is_open = not end
        return result

    async def abandon(self) -> None:
        """Free the node's slot if the sequence is still open, and drop its last results."""
        if self._is_open:
            self._timeout = _ABANDON_TIMEOUT_S
            with contextlib.suppress(TritoneError):
                await self.send(end=True, discard=True)
            self._is_open = False

    async def _infer(self, samples: Samples, parameters: dict[str, object]) -> StepResult:
        return _read_step(
            await self._transport.infer(STREAMING, samples, parameters, self._timeout)
        )


class _Envelope(msgspec.Struct):
    error: str | None = None


class _StageMessage(msgspec.Struct):
    """What a caller needs of one stage's message to the next."""

    envelope: _Envelope
    result: StepResult


_peek = msgspec.msgpack.Decoder(_StageMessage).decode


class DetectorSequence(NodeSequence):
    """One on the first stage alone, whose answers never wait for the recognizer."""

    async def _infer(self, samples: Samples, parameters: dict[str, object]) -> StepResult:
        asking = parameters | {"detect": True}
        answer = _peek(await self._transport.infer(FEATURES, samples, asking, self._timeout))
        if answer.envelope.error:
            raise error_in(answer.envelope.error) or TritoneError("internal", answer.envelope.error)
        return answer.result


def check_ticket(result: Result, ticket: int) -> None:
    """Once Triton has given up on a paused model, it may give a batch the last one's answers."""
    if result.ticket != ticket:
        raise mixed_up()


def _audio_request(model: str, samples: Samples, parameters: Mapping[str, object]) -> Any:
    request, count = _request(model, parameters), len(samples)
    request.inputs.add(name="WAV", datatype="FP32", shape=(1, max(count, 1)))
    request.inputs.add(name="WAV_LENS", datatype="INT32", shape=(1, 1))
    request.raw_input_contents.append(samples.astype("<f4", copy=False).tobytes() or bytes(4))
    request.raw_input_contents.append(struct.pack("<i", count))
    return request


def _message_request(stage: str, message: bytes, parameters: Mapping[str, object]) -> Any:
    request, name = _request(stage, parameters), "SEGMENTS" if stage == RECOGNIZER else "HYPOTHESES"
    request.inputs.add(name=name, datatype="BYTES", shape=(1, 1))
    request.raw_input_contents.append(struct.pack("<I", len(message)) + message)
    return request


def _request(model: str, parameters: Mapping[str, object]) -> Any:
    request = service_pb2.ModelInferRequest(model_name=model)
    request.outputs.add(name=_OUTPUTS.get(model, "RESULT"))
    for name, value in parameters.items():
        if isinstance(value, bool):
            request.parameters[name].bool_param = value
        elif isinstance(value, int):
            request.parameters[name].int64_param = value
        elif isinstance(value, str):
            request.parameters[name].string_param = value
        elif value is not None:
            request.parameters[name].string_param = json.dumps(value)
    return request
