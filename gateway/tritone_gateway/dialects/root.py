"""The three protocols that live on `/`, told apart by the client's first message."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tritone_common.protocol.audio_format import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.options import LIVE, Scope
from tritone_common.session.interface import Start
from tritone_gateway.dialects.funasr.runtime import SUBPROTOCOL, FunAsr
from tritone_gateway.dialects.interface import (
    Command,
    Dialect,
    Handshake,
    Reply,
    Report,
    SocketEndpoint,
)
from tritone_gateway.dialects.limits import check_length
from tritone_gateway.dialects.settings import redaction
from tritone_gateway.dialects.sherpa.offline import K2_HEADER, ONNX_HEADER, SherpaOffline
from tritone_gateway.dialects.sherpa.streaming import SherpaStreaming
from tritone_gateway.settings import SherpaPreferences

_LEAST_SAMPLE = 1 << 29  # as float32 this is 1e-19: smaller numbers are counts, not audio


class RootDialect(Dialect):
    def __init__(
        self,
        offers_funasr_subprotocol: bool,
        preferences: SherpaPreferences,
        model: str | None = None,
        redact: Sequence[str] = (),
    ) -> None:
        """The last two come from the URL, since sherpa's messages have no place for them."""
        self._redact = LIVE.changed({"redact": redact}, Scope.STREAM).redact
        self._preferences, self._model = preferences, model
        self._chosen: Dialect | None = FunAsr(True) if offers_funasr_subprotocol else None

    @property
    def name(self) -> str:
        return self._chosen.name if self._chosen else "unknown"

    def decode(self, frame: bytes | str) -> Iterable[Command]:
        if not self._chosen and frame == b"":
            return ()
        self._chosen = self._chosen or self._choose(frame)
        return map(self._with_query, self._chosen.decode(frame))

    def encode(self, event: Report) -> Iterable[Reply]:
        return self._chosen.encode(event) if self._chosen else ()

    def _with_query(self, command: Command) -> Command:
        if not isinstance(command, Start):
            return command
        model = self._model if command.model_if_served is None else command.model_if_served
        classes = {"redact": [*command.options.redact, *self._redact]}
        return replace(
            command, options=command.options.changed(classes, Scope.STREAM), model_if_served=model
        )

    def _choose(self, frame: bytes | str) -> Dialect:
        if isinstance(frame, bytes):
            if header := _header_of(frame):
                return SherpaOffline(header, self._preferences)
        elif frame.lstrip().startswith("{"):
            return FunAsr(False)
        elif frame != "Done":
            raise invalid_argument(
                'expected float32 audio or "Done" (sherpa), or a JSON object (FunASR)'
            )
        return SherpaStreaming(self._preferences)


def _header_of(frame: bytes) -> struct.Struct | None:
    """The header that this frame begins with, if any. A faulty one counts, to be refused."""
    first, second, third = struct.unpack("<iii", frame[:12].ljust(12, b"\0"))
    if len(frame) == K2_HEADER.size:
        return K2_HEADER if _is_count(first) else None
    if len(frame) < ONNX_HEADER.size:
        return None
    is_rate = MIN_SAMPLE_RATE <= first <= MAX_SAMPLE_RATE
    # Filtered audio can fade to numbers as small as counts, but then the next is as small.
    is_length = _is_count(second) and len(frame) - 8 <= second and not _is_count(third)
    if is_length or (is_rate and (len(frame) == 8 or _is_count(second))):
        return ONNX_HEADER
    if _is_count(first) and len(frame) - 4 <= first and not _is_count(second) and first % 4 == 0:
        return K2_HEADER
    return ONNX_HEADER if is_rate else None


def _is_count(word: int) -> bool:
    return 0 < word < _LEAST_SAMPLE


def _open(handshake: Handshake) -> RootDialect:
    check_length("model", handshake.fields.get("model"))
    is_funasr = SUBPROTOCOL in handshake.subprotocols
    return RootDialect(
        is_funasr, handshake.sherpa, handshake.fields.get("model"), redaction(handshake.fields)
    )


ENDPOINTS = [SocketEndpoint("/", _open, [SUBPROTOCOL], refuses_when_full=True)]
