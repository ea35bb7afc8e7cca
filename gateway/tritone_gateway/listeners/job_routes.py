"""The routes under `/v1/jobs`, besides the upload itself."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import to_wire
from tritone_gateway.admission.access import own_key
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.listeners.handshake import admit
from tritone_gateway.listeners.upload_route import PRIVATE, refusal
from tritone_gateway.service import Service

if TYPE_CHECKING:
    from tritone_gateway.jobs.jobs import Jobs


async def _list(jobs: "Jobs", caller: Handshake, id: str) -> Response:
    return JSONResponse(await jobs.page(caller))


async def _describe(jobs: "Jobs", caller: Handshake, id: str) -> Response:
    return JSONResponse(await jobs.describe(caller, id))


async def _delete(jobs: "Jobs", caller: Handshake, id: str) -> Response:
    await jobs.delete(caller, id)
    return Response(status_code=204)


async def _transcript(jobs: "Jobs", caller: Handshake, id: str) -> Response:
    body, media_type = await jobs.transcript(caller, id)
    return Response(body, media_type=media_type)


async def _audio(jobs: "Jobs", caller: Handshake, id: str) -> Response:
    return FileResponse(await jobs.redacted_audio(caller, id), media_type="audio/wav")


def job_routes(service: Service) -> list[Route]:
    def route(
        method: str, path: str, reply: Callable[["Jobs", Handshake, str], Awaitable[Response]]
    ) -> Route:
        async def answer(request: Request) -> Response:
            try:
                # A token is given to one user's browser, and would show every other's jobs.
                own_key(caller := admit(request, service), service.keys)
                id = request.path_params.get("id", "")
                response = await reply(service.require_jobs(), caller, id)
            except TritoneError as error:
                return refusal(error, to_wire)
            response.headers.update(PRIVATE)
            return response

        return Route(f"/v1/jobs{path}", answer, methods=[method])

    return [
        route("GET", "", _list),
        route("GET", "/{id}", _describe),
        route("DELETE", "/{id}", _delete),
        route("GET", "/{id}/transcript", _transcript),
        route("GET", "/{id}/audio", _audio),
    ]
