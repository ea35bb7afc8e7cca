"""Requests to a gateway's HTTP routes, with the standard library alone. They block."""

import contextlib
import json
import ssl
import urllib.request
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, BinaryIO
from urllib.parse import SplitResult, unquote, urlsplit

from tritone_client._network import LOOPBACK, unreachable
from tritone_common.protocol.errors import TritoneError

_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True)
class Http:
    url: SplitResult  # of the gateway's /v1/stream
    api_key: str | None = field(repr=False)
    tls: ssl.SSLContext | None
    timeout: float

    def json(self, method: str, path: str, *body: Any) -> Any:
        data = b"".join(self.request(method, path, *body))
        try:
            return json.loads(data or b"null")
        except ValueError:
            message = f"{self._server} does not speak Tritone's protocol"
            raise TritoneError("unavailable", message, retryable=False) from None

    def request(
        self,
        method: str,
        path: str,
        body: bytes | BinaryIO | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[bytes]:
        """Yields the reply's body. `path` follows /v1."""
        if self.url.scheme == "grpc":
            raise ValueError("jobs need a gateway; a node has none")
        key = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        target = self.url.path.removesuffix("/stream") + path
        if self.url.query:  # it may hold the key
            target += ("&" if "?" in path else "?") + self.url.query
        try:
            with contextlib.closing(self._connection()) as connection:
                connection.connect()
                # A server that refuses an upload may answer before it has read all of it.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                    connection.request(method, target, body, {**key, **(headers or {})})
                if (reply := connection.getresponse()).status >= 300:
                    raise self._refusal(reply)
                yield from iter(lambda: reply.read(_BLOCK_BYTES), b"")
                if reply.length:
                    raise HTTPException("the reply was cut short")
        except (OSError, HTTPException) as error:
            raise unreachable(self._server, error) from None

    @property
    def _server(self) -> str:
        """For messages: no password."""
        return self.url.netloc.rpartition("@")[2]

    def _connection(self) -> HTTPConnection:
        """Through the environment's proxy, as a stream would go."""
        is_direct = self.url.hostname in LOOPBACK or urllib.request.proxy_bypass(self._server)
        named = urllib.request.getproxies().get("https" if self.tls else "http")
        proxy = urlsplit(named if "://" in named else f"//{named}") if named else None
        host = proxy.netloc.rpartition("@")[2] if proxy and not is_direct else self._server
        connection = (
            HTTPSConnection(host, timeout=self.timeout, blocksize=_BLOCK_BYTES, context=self.tls)
            if self.tls
            else HTTPConnection(host, timeout=self.timeout, blocksize=_BLOCK_BYTES)
        )
        if proxy and not is_direct:
            user = b64encode(unquote(proxy.netloc.rpartition("@")[0]).encode()).decode()
            headers = {"Proxy-Authorization": f"Basic {user}"} if user else None
            connection.set_tunnel(self._server, headers=headers)
        return connection

    def _refusal(self, reply: HTTPResponse) -> TritoneError:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            body = json.loads(reply.read(_BLOCK_BYTES))
            return TritoneError(body["code"], body["message"], body["retryable"])
        message = f"{self._server} answered {reply.status} {reply.reason}"
        return TritoneError("unavailable", message, retryable=reply.status >= 429)
