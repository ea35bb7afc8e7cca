"""The routes on which the gateway speaks other servers' protocols."""

from starlette.routing import BaseRoute
from starlette.websockets import WebSocket

from tritone_gateway.connection import websocket_route
from tritone_gateway.dialects import funasr
from tritone_gateway.dialects.preferences import SherpaPreferences
from tritone_gateway.dialects.root import RootDialect
from tritone_gateway.service import Service


def foreign_routes(service: Service, sherpa: SherpaPreferences) -> list[BaseRoute]:
    def on_root(handshake: WebSocket) -> RootDialect:
        return RootDialect(funasr.SUBPROTOCOL in handshake.scope["subprotocols"], sherpa)

    return [
        websocket_route(
            "/", service, on_root, subprotocols=[funasr.SUBPROTOCOL], refuse_at_handshake=True
        ),
    ]
