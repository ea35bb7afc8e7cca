"""Calls a node's two ensembles over gRPC.

Requests are filled in as protobuf, without `tritonclient`'s wrappers and their copies.
"""

import contextlib
import json
import re
import secrets
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from tritone_common.audio.format import Samples
from tritone_common.errors import TritoneError
from tritone_common.events import Final, Partial, from_wire

NO_SAMPLES: Samples = np.zeros(0, np.float32)

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # A restarted node should be found within a second; gRPC would back off for two minutes.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
]
_NODE_ERROR = re.compile(
    r"\b(invalid_argument|too_large|overloaded|shutting_down|expired|internal): (.*)", re.S
)
_ABANDON_TIMEOUT_S = 10


@dataclass(frozen=True)
class Result:
    """A node's answer to one request of a sequence."""

    events: list[Partial | Final]
    spans: dict[int, tuple[int, int]]  # for each final's segment, its samples: [first, stop)
    resume: dict[str, Any]  # the option that lets another sequence take up the stream
    next_samples: int  # how much more audio must come before anything new can be said
    pending: float  # seconds of audio in closed segments that have no final yet
    backlog: float  # seconds that the node's background will need for all its streams
    delay: float  # seconds that the request waited for the recognizer
    streams: int  # the node's open streams
    settings: dict[str, Any]  # these three are empty after the first request
    unsupported: list[str]
    node: dict[str, Any]


class Triton:
    """One connection to a node, shared by any number of calls. Failures raise TritoneError.

    A node that cannot be reached, or that does not answer in time, gives the code `unavailable`.
    """

    def __init__(self, address: str) -> None:
        self.address = address
        self._channel = grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS)
        self._model_infer = self._channel.unary_unary(
            "/inference.GRPCInferenceService/ModelInfer",
            request_serializer=service_pb2.ModelInferRequest.SerializeToString,
            response_deserializer=service_pb2.ModelInferResponse.FromString,
        )
        self._server_live = self._channel.unary_unary("/inference.GRPCInferenceService/ServerLive")

    async def recognize(
        self,
        samples: Samples,
        options: Mapping[str, object],
        *,
        urgent: bool = False,
        timeout: float | None = None,
    ) -> list[Final]:
        """Send at most 120 s to `offline_asr`. Urgent requests go before the others."""
        parameters = {**options, "priority": 1} if urgent else options
        result = await self.infer("offline_asr", samples, parameters, timeout)
        return [event for event in _events(result) if isinstance(event, Final)]

    async def infer(
        self, model: str, samples: Samples, parameters: Mapping[str, object], timeout: float | None
    ) -> dict[str, Any]:
        """Make one request and return its RESULT."""
        request = _request(model, samples, parameters)
        try:
            response = await self._model_infer(request, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            raise self._explain(error.code(), error.details() or "") from None
        except grpc.aio.UsageError:
            raise TritoneError("unavailable", "the connection to the node was closed") from None
        result: dict[str, Any] = json.loads(response.raw_output_contents[0][4:])  # after its length
        return result

    async def is_silent(self, seconds: float) -> bool:
        """Whether a ping gets neither an answer nor a refusal in this time."""
        try:
            await self._server_live(b"", timeout=seconds)
        except grpc.aio.AioRpcError as error:
            return bool(error.code() == grpc.StatusCode.DEADLINE_EXCEEDED)
        return False

    async def close(self) -> None:
        await self._channel.close()

    def _explain(self, status: grpc.StatusCode, details: str) -> TritoneError:
        if refusal := _NODE_ERROR.search(details):
            return TritoneError(refusal[1], refusal[2])
        if "must specify the START flag" in details:
            return TritoneError("expired", "the node no longer knows this stream")
        if status == grpc.StatusCode.INVALID_ARGUMENT:
            return TritoneError("invalid_argument", details)
        return TritoneError("unavailable", f"the node at {self.address} failed: {details}")


class Sequence:
    """One mono stream on `streaming_asr`. Await each call before making the next."""

    def __init__(self, triton: Triton, options: Mapping[str, object]) -> None:
        self._triton = triton
        self._options = options
        self._id = secrets.randbelow(2**63 - 1) + 1
        self._started = False
        self._ended = False

    async def send(
        self,
        samples: Samples = NO_SAMPLES,
        *,
        finalize: bool = False,
        end: bool = False,
        background: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """The first call starts the sequence. After a failure, call `abandon`."""
        parameters: dict[str, object] = {}
        if not self._started:
            parameters.update(self._options, sequence_start=True)
        flags = {"finalize": finalize, "sequence_end": end, "background": background}
        parameters.update({name: True for name in flags if flags[name]}, sequence_id=self._id)
        self._started = True
        result = await self._triton.infer("streaming_asr", samples, parameters, timeout)
        self._ended = end
        return _result(result)

    async def abandon(self) -> None:
        """Free the node's slot if the sequence is still open, and drop its last results."""
        if self._started and not self._ended:
            with contextlib.suppress(TritoneError):
                await self._triton.infer(
                    "streaming_asr",
                    NO_SAMPLES,
                    {"sequence_id": self._id, "sequence_end": True, "discard": True},
                    _ABANDON_TIMEOUT_S,
                )
            self._ended = True


def _request(model: str, samples: Samples, parameters: Mapping[str, object]) -> Any:
    count = len(samples)
    request = service_pb2.ModelInferRequest(model_name=model)
    request.inputs.add(name="WAV", datatype="FP32", shape=(1, max(count, 1)))
    request.inputs.add(name="WAV_LENS", datatype="INT32", shape=(1, 1))
    request.outputs.add(name="RESULT")
    request.raw_input_contents.append(samples.astype("<f4", copy=False).tobytes() or bytes(4))
    request.raw_input_contents.append(struct.pack("<i", count))
    for name, value in parameters.items():
        if isinstance(value, bool):
            request.parameters[name].bool_param = value
        elif isinstance(value, int) and abs(value) < 2**63:
            request.parameters[name].int64_param = value
        elif isinstance(value, str):
            request.parameters[name].string_param = value.encode(errors="replace").decode()
        elif value is not None:
            request.parameters[name].string_param = json.dumps(value)
    return request


def _events(result: Mapping[str, Any]) -> list[Partial | Final]:
    events = map(from_wire, result["events"])
    return [event for event in events if isinstance(event, Partial | Final)]


def _result(result: Mapping[str, Any]) -> Result:
    finals = [event for event in result["events"] if event["type"] == "final"]
    return Result(
        events=_events(result),
        spans={final["segment"]: tuple(final["samples"]) for final in finals},
        resume=result["resume"],
        next_samples=result["next_samples"],
        pending=result["pending"],
        backlog=result["backlog"],
        delay=result["delay"],
        streams=result["streams"],
        settings=result.get("settings", {}),
        unsupported=result.get("unsupported", []),
        node=result.get("node", {}),
    )
