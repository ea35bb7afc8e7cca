"""The gateway's HTTP routes."""

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import to_wire
from tritone_gateway.admission.metrics_view import metrics_for
from tritone_gateway.dialects.interface import JsonEndpoint, SocketEndpoint, UploadEndpoint
from tritone_gateway.dialects.registry import ENDPOINTS
from tritone_gateway.listeners.handshake import admit, read_handshake
from tritone_gateway.listeners.job_routes import job_routes
from tritone_gateway.listeners.page_routes import page_routes
from tritone_gateway.listeners.token_routes import token_routes
from tritone_gateway.listeners.upload_route import UploadRoute, refusal
from tritone_gateway.listeners.uploads import Uploads
from tritone_gateway.service import Service


def build_app(service: Service, collector: Collector) -> Starlette:
    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(request: Request) -> Response:
        if service.ready:
            return PlainTextResponse("ready\n")
        return PlainTextResponse("not ready\n", 503)

    async def metrics(request: Request) -> Response:
        try:
            caller = read_handshake(request, service)
            shown = metrics_for(caller, collector, service.settings, service.keys)
        except TritoneError as error:
            return refusal(error, to_wire)
        return Response(generate_latest(shown), media_type=CONTENT_TYPE_LATEST)

    uploads = Uploads(service.counter)
    routes = [
        *(
            _route(endpoint, service, uploads)
            for endpoint in ENDPOINTS
            if not isinstance(endpoint, SocketEndpoint)
        ),
        *job_routes(service),
        *token_routes(service),
        Route("/healthz", healthz),
        Route("/readyz", readyz),
        Route("/metrics", metrics),
        *page_routes(service),
    ]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=service.settings.allowed_origins,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
    )
    return Starlette(routes=routes, middleware=[Middleware(_checking_host, service), cors])


def _checking_host(app: ASGIApp, service: Service) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            service.check_host(Headers(scope=scope).get("host", ""))
        except TritoneError as error:
            await refusal(error, to_wire)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return checked


def _route(
    endpoint: UploadEndpoint | JsonEndpoint, service: Service, uploads: Uploads
) -> BaseRoute:
    if isinstance(endpoint, UploadEndpoint):
        return Route(endpoint.path, UploadRoute(endpoint, service, uploads), methods=["POST"])

    async def answer(request: Request) -> Response:
        try:
            return JSONResponse(endpoint.answer(admit(request, service)))
        except TritoneError as error:
            return refusal(error, endpoint.error_body)

    return Route(endpoint.path, answer)
