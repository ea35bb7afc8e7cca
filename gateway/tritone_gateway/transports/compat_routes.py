"""The routes on which the gateway speaks other servers' protocols."""

import contextlib
import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.websockets import WebSocket

from tritone_common.errors import TritoneError
from tritone_gateway.dialects.deepgram import results as deepgram_results
from tritone_gateway.dialects.deepgram.live import DeepgramLive
from tritone_gateway.dialects.deepgram.query import Query
from tritone_gateway.dialects.deepgram.recording import DeepgramRecording
from tritone_gateway.dialects.funasr import runtime as funasr
from tritone_gateway.dialects.openai import transcription as openai
from tritone_gateway.dialects.settings import invalid_argument
from tritone_gateway.dialects.sherpa.preferences import SherpaPreferences
from tritone_gateway.dialects.sherpa.root import RootDialect
from tritone_gateway.session.service import Service
from tritone_gateway.transports.connection import websocket_route
from tritone_gateway.transports.upload_route import FileRoute, Upload, refusal
from tritone_gateway.transports.uploads import Uploads, sha256


def compat_routes(service: Service, sherpa: SherpaPreferences) -> list[BaseRoute]:
    def on_root(handshake: WebSocket) -> RootDialect:
        return RootDialect(funasr.SUBPROTOCOL in handshake.scope["subprotocols"], sherpa)

    root = websocket_route(
        "/", service, on_root, subprotocols=[funasr.SUBPROTOCOL], refuse_at_handshake=True
    )
    uploads = Uploads()
    return [root, *_openai_routes(service, uploads), *_deepgram_routes(service, uploads)]


def _openai_routes(service: Service, uploads: Uploads) -> list[BaseRoute]:
    @contextlib.asynccontextmanager
    async def take_upload(request: Request) -> AsyncIterator[Upload]:
        async with uploads.form(request) as (fields, file):
            yield openai.OpenAiTranscription(fields), file

    async def models(request: Request) -> Response:
        try:
            service.check_access(request)
        except TritoneError as error:
            return refusal(error, openai.error_body)
        return JSONResponse(openai.model_list(service.models))

    transcriptions = FileRoute(service, take_upload, openai.error_body)
    return [
        Route("/v1/audio/transcriptions", transcriptions, methods=["POST"]),
        Route("/v1/models", models),
    ]


def _deepgram_routes(service: Service, uploads: Uploads) -> list[BaseRoute]:
    def new_call() -> deepgram_results.Call:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return deepgram_results.Call(str(uuid.uuid4()), now, next(iter(service.models), ""))

    def on_listen(handshake: WebSocket) -> DeepgramLive:
        return DeepgramLive(Query.parse(handshake.query_params), new_call())

    @contextlib.asynccontextmanager
    async def take_upload(request: Request) -> AsyncIterator[Upload]:
        query = Query.parse(request.query_params)
        if request.headers.get("content-type", "").startswith("application/json"):
            raise invalid_argument("this server fetches no URL; send the audio itself as the body")
        async with uploads.body(request) as file:
            yield DeepgramRecording(query, new_call(), await sha256(file)), file

    error_body = deepgram_results.error_body
    return [
        websocket_route(
            "/v1/listen", service, on_listen, refuse_at_handshake=True, refusal_body=error_body
        ),
        Route("/v1/listen", FileRoute(service, take_upload, error_body), methods=["POST"]),
    ]
