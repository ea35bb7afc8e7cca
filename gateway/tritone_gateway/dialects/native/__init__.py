"""Tritone's own protocol."""

from tritone_gateway.dialects.interface import SocketEndpoint
from tritone_gateway.dialects.native.stream import NativeDialect

ENDPOINTS = [SocketEndpoint("/v1/stream", lambda handshake: NativeDialect(handshake.fields))]
