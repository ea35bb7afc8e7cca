"""The web page's files, and the routes under /page/ that only it calls."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import to_wire
from tritone_gateway.listeners.handshake import admit
from tritone_gateway.listeners.masked_audio_route import MaskedAudioRoute
from tritone_gateway.listeners.upload_route import refusal
from tritone_gateway.page.exports import MAX_BODY_BYTES, subtitles
from tritone_gateway.page.offer import headerless_files, offered_models
from tritone_gateway.page.rnnoise import SHA256, Rnnoise
from tritone_gateway.service import Service

_Handler = Callable[[Request], Awaitable[Response]]

_MOST_EXPORTS = 16  # at once; each waits in memory
_WEB = Path(__file__).parents[1] / "page" / "static"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; worker-src 'self'; style-src 'self'; "
        "connect-src 'self'; img-src 'self' data:; media-src blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# A worker has the policy of its own script, so the page itself still cannot compile WebAssembly.
_WORKER = "stream.worker.js"
_WORKER_HEADERS = _HEADERS | {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self'"
    )
}


def page_routes(service: Service) -> list[Route]:
    settings = service.settings
    rnnoise = Rnnoise(settings.rnnoise)
    one_export = asyncio.Lock()  # its thread competes with the streams for the interpreter
    waiting_exports = asyncio.Semaphore(_MOST_EXPORTS)

    async def offer(request: Request) -> Response:
        offered = {
            "ready": service.ready,
            "models": offered_models(service.models, bool(settings.redact)),
            "alwaysRedacts": settings.redact,
            "headerless": headerless_files(),
            "rnnoiseProblem": rnnoise.request(),
        }
        return JSONResponse(offered, headers=_HEADERS)

    async def export(request: Request) -> Response:
        if waiting_exports.locked():
            raise TritoneError("overloaded", "other subtitles are being made; try again shortly")
        async with waiting_exports:
            body = await _read_body(request)
            async with one_export:
                text = await asyncio.to_thread(subtitles, body)
        return PlainTextResponse(text, headers=_HEADERS)

    async def rnnoise_script(request: Request) -> Response:
        if not (script := rnnoise.script()):
            return PlainTextResponse("the server has no RNNoise\n", 404)
        headers = _HEADERS | {"ETag": f'"{SHA256}"'}
        if SHA256 in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(script, headers=headers, media_type=_MEDIA_TYPES[".js"])

    return [
        Route("/page/offer", _admitting(offer, service)),
        Route("/page/subtitles", _admitting(export, service), methods=["POST"]),
        Route("/page/masked-audio", MaskedAudioRoute(service), methods=["POST"]),
        Route("/page/rnnoise.js", rnnoise_script),
        *(_file_route(file) for file in sorted(_WEB.rglob("*")) if file.is_file()),
    ]


def _admitting(handler: _Handler, service: Service) -> _Handler:
    async def answer(request: Request) -> Response:
        try:
            admit(request, service)
            return await handler(request)
        except TritoneError as error:
            return refusal(error, to_wire)
        except ClientDisconnect:
            return Response(status_code=400)

    return answer


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for data in request.stream():
        body += data
        if len(body) > MAX_BODY_BYTES:
            raise TritoneError("too_large", f"a transcript may have {MAX_BODY_BYTES >> 20} MiB")
    return bytes(body)


def _file_route(file: Path) -> Route:
    headers = _WORKER_HEADERS if file.name == _WORKER else _HEADERS

    async def serve(request: Request) -> Response:
        return FileResponse(file, headers=headers, media_type=_MEDIA_TYPES.get(file.suffix))

    return Route("/" + file.relative_to(_WEB).as_posix().removesuffix("index.html"), serve)
