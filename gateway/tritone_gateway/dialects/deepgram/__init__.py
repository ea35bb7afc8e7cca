"""Deepgram's API."""

from tritone_gateway.dialects.deepgram.flux import Flux
from tritone_gateway.dialects.deepgram.live import DeepgramLive
from tritone_gateway.dialects.deepgram.query import Query
from tritone_gateway.dialects.deepgram.recording import DeepgramRecording
from tritone_gateway.dialects.deepgram.results import Call, error_body
from tritone_gateway.dialects.interface import (
    Endpoint,
    Handshake,
    JobProtocol,
    SocketEndpoint,
    UploadEndpoint,
)


def _call(handshake: Handshake, is_live: bool) -> Call:
    query = Query.parse(handshake.fields, is_live)
    return Call(handshake.request_id, handshake.created, query, handshake.models)


def _live(handshake: Handshake) -> DeepgramLive:
    return DeepgramLive(_call(handshake, is_live=True))


def _recording(handshake: Handshake) -> DeepgramRecording:
    return DeepgramRecording(_call(handshake, is_live=False), handshake.file_name)


ENDPOINTS: list[Endpoint] = [
    SocketEndpoint(
        "/v1/listen", _live, refuses_when_full=True, callback_in_query=True, error_body=error_body
    ),
    SocketEndpoint("/v2/listen", Flux, refuses_when_full=True, error_body=error_body),
    UploadEndpoint(
        "/v1/listen",
        _recording,
        is_form=False,
        error_body=error_body,
        takes_url=True,
        jobs=JobProtocol("deepgram", 200, lambda job: {"request_id": job["id"]}),
    ),
]
