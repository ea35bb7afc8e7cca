"""The one loop that answers an uploaded recording, in any dialect."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, replace
from urllib.parse import quote_plus

from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from tritone_common.process.tasks import first_of
from tritone_common.protocol.errors import TritoneError, kind_of
from tritone_gateway.admission.access import own_key
from tritone_gateway.callbacks.fetching import fetch, file_name_in
from tritone_gateway.dialects.interface import (
    ErrorBody,
    FileDialect,
    Handshake,
    JobProtocol,
    UploadEndpoint,
)
from tritone_gateway.listeners.handshake import admit
from tritone_gateway.listeners.uploads import Uploads, audio_url, file_name_of
from tritone_gateway.recordings import MAX_UPLOAD_BYTES, MAX_UPLOAD_HOURS, recording_audio
from tritone_gateway.service import Service

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

Upload = tuple[FileDialect, UploadFile]


@dataclass
class _Body:
    """Receives a request's body, and knows whether more is to come."""

    receive: Receive
    has_more: bool = True

    async def __call__(self) -> Message:
        message = await self.receive()
        self.has_more = message.get("more_body", False)
        return message

    async def discard(self) -> None:
        size = 0
        while self.has_more and size <= MAX_UPLOAD_BYTES:
            size += len((await self()).get("body", b""))


@dataclass(frozen=True)
class UploadRoute:
    """An ASGI app."""

    endpoint: UploadEndpoint
    service: Service
    uploads: Uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, body := _Body(receive))
        try:
            handshake = admit(request, self.service)
            if (jobs := self.endpoint.jobs) and (jobs.always or handshake.fields.get("callback")):
                await (await self._submit(request, handshake, jobs))(scope, receive, send)
            else:
                await self._transcribe(request, handshake, send)
        except TritoneError as error:
            # Such a client reads nothing until it has sent all, and would see only a reset.
            closes = request.headers.get("connection", "").lower() == "close"
            if error.retryable and closes and "expect" not in request.headers:
                await body.discard()
            await refusal(error, self.endpoint.error_body)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _submit(self, request: Request, caller: Handshake, way: JobProtocol) -> Response:
        if way.always:
            own_key(caller, self.service.keys)
        jobs, caller = self.service.require_jobs(), replace(caller, file_name=file_name_of(request))
        if (url := await audio_url(request)) is not None:
            job = await jobs.submit(way.dialect, caller, url)
        else:
            with self.uploads.counted(request) as body:
                job = await jobs.submit(way.dialect, caller, body)
        return JSONResponse(way.receipt(job), way.status, {"Location": f"/v1/jobs/{job['id']}"})

    async def _transcribe(self, request: Request, caller: Handshake, send: Send) -> None:
        self.service.check_room(caller.key_name, recording=True)
        async with contextlib.AsyncExitStack() as stack:
            with self.service.waiting(caller.key_name):
                upload = await stack.enter_async_context(self._take_upload(request, caller))
            # The body has been read, so only a hang-up is left to receive.
            await first_of(self._answer(*upload, caller, send), request.receive())

    async def _fetch(self, request: Request, url: str) -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(fetch(url, self.service.callbacks.allowed)) as fetched:
            async for data in fetched:
                if await request.is_disconnected():
                    raise ClientDisconnect
                yield data

    @contextlib.asynccontextmanager
    async def _take_upload(self, request: Request, handshake: Handshake) -> AsyncIterator[Upload]:
        if self.endpoint.is_form:
            async with self.uploads.form(request) as (fields, file):
                yield (
                    self.endpoint.open(
                        replace(handshake, fields=fields, file_name=file.filename or "")
                    ),
                    file,
                )
        elif self.endpoint.takes_url and (url := await audio_url(request)) is not None:
            dialect = self.endpoint.open(replace(handshake, file_name=file_name_in(url)))
            async with (
                contextlib.aclosing(self._fetch(request, url)) as fetched,
                self.uploads.body(request, fetched) as file,
            ):
                yield dialect, file
        else:
            # A refusal spares the caller its upload.
            dialect = self.endpoint.open(replace(handshake, file_name=file_name_of(request)))
            async with self.uploads.body(request) as file:
                yield dialect, file

    async def _answer(
        self, dialect: FileDialect, file: UploadFile, caller: Handshake, send: Send
    ) -> None:
        """The status waits for the first piece of the body, so that a bad file gets its own."""
        start = replace(dialect.start, longest_seconds=MAX_UPLOAD_HOURS * 3600)
        async with (
            recording_audio(file.file, start, dialect.see) as audio,
            contextlib.aclosing(
                self.service.transcribe(start, dialect.name, audio, caller.key_name)
            ) as events,
        ):
            pieces = (piece async for event in events for piece in dialect.encode(event))
            first = await anext(pieces)

            async def body() -> AsyncIterator[str]:
                yield first
                try:
                    async for piece in pieces:
                        yield piece
                except TritoneError as error:
                    for piece in dialect.encode(error):
                        yield piece

            headers = dict(PRIVATE)
            if dialect.unsupported:
                headers["Tritone-Unsupported"] = ", ".join(map(quote_plus, dialect.unsupported))
            await StreamingResponse(body(), 200, headers, dialect.media_type).stream_response(send)


def refusal(error: TritoneError, error_body: ErrorBody) -> Response:
    headers = {"Retry-After": "1"} if error.retryable else None
    return JSONResponse(error_body(error), kind_of(error.code).http_status, headers)
