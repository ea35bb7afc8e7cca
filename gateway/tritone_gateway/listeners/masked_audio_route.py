"""Answers the web page's request for audio with its masked stretches silenced."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse
from starlette.types import Receive, Scope, Send

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import to_wire
from tritone_gateway.listeners.handshake import admit
from tritone_gateway.listeners.upload_route import refusal
from tritone_gateway.listeners.uploads import Uploads
from tritone_gateway.page.masked_audio import write_masked
from tritone_gateway.service import Service

_MOST_AT_ONCE = 2  # each takes a thread, and room in the temporary folder


class MaskedAudioRoute:
    """An ASGI app, since its files must stay until the answer has been sent, and no longer."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._uploads = Uploads(service.counter)
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            with self._service.waiting(admit(request, self._service).key_name):
                async with self._uploads.form(request) as (fields, file):
                    await self._answer(file, fields.get("masks", ""), request, send)
        except TritoneError as error:
            await refusal(error, to_wire)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _answer(self, file: UploadFile, masks: str, request: Request, send: Send) -> None:
        if self._turns.locked():
            raise TritoneError("overloaded", "other audio is being masked; try again shortly")
        async with self._turns:
            with TemporaryDirectory(prefix="tritone-masked-") as folder:
                given = file.file, file.filename or "", masks, Path(folder)
                wav = await run_in_threadpool(write_masked, *given)
                response = FileResponse(wav, 200, {"Cache-Control": "no-store"}, "audio/wav")
                await response(request.scope, request.receive, send)
