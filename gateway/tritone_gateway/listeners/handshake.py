"""Reads who is calling from an HTTP request or a WebSocket's handshake."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from starlette.requests import HTTPConnection

from tritone_gateway.dialects.interface import Fields, Handshake
from tritone_gateway.service import Service


def admit(caller: HTTPConnection, service: Service) -> Handshake:
    """Raises TritoneError for a caller without the key, or a page of another origin."""
    handshake = read_handshake(caller, service)
    return replace(handshake, key_name=service.check_access(handshake))


def read_handshake(caller: HTTPConnection, service: Service) -> Handshake:
    return Handshake(
        fields=Fields(caller.query_params.multi_items()),
        headers=caller.headers,
        subprotocols=caller.scope.get("subprotocols", ()),
        models=service.models,
        sherpa=service.settings.sherpa,
        request_id=str(uuid.uuid4()),
        created=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    )
