"""Reads who is calling from an HTTP request or a WebSocket's handshake."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from starlette.requests import Request

from tritone_gateway.dialects.interface import Fields, Handshake
from tritone_gateway.service import Service


def admit(request: Request, service: Service) -> Handshake:
    """Raises TritoneError for a caller without the key, or a page of another origin."""
    handshake = read_handshake(request, service)
    return replace(handshake, key_name=service.check_access(handshake))


def read_handshake(request: Request, service: Service) -> Handshake:
    return handshake_of(service, request.scope["query_string"].decode("latin-1"), request.headers)


def handshake_of(
    service: Service, query: str, headers: Mapping[str, str], subprotocols: Sequence[str] = ()
) -> Handshake:
    return Handshake(
        fields=Fields(parse_qsl(query, keep_blank_values=True)),
        headers=headers,
        subprotocols=subprotocols,
        models=service.models,
        sherpa=service.settings.sherpa,
        request_id=str(uuid.uuid4()),
        created=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    )
