"""Accepts connections, and keeps their number below what the process has descriptors for."""

import asyncio
import contextlib
import errno
import json
import socket
import ssl
import sys
from collections.abc import Callable, Collection

from tritone_common.process.shared_counter import SharedCounter, SqliteCounter
from tritone_gateway import logs, metrics
from tritone_gateway.listeners.keepalive import Peer
from tritone_gateway.settings import StartError

_MOST_OPEN_FILES = 65_536
_RESERVED_FILES = 64  # for the nodes, the supervisor and the interpreter
_FILES_FOR_A_CONNECTION = 2  # its socket, and the file in which its audio may wait
_SEND_BUFFER_BYTES = 64 << 10  # megabytes of it would hide a client that has stopped reading
_RETRY_S = 0.05
_LOG_EVERY_S = 10.0
_COURTESY_S, _RECOUNT_S = 0.005, 1.0
_CONNECTIONS = "connections"

_REASON = "the gateway has too many connections; try again shortly"
_BODY = json.dumps({"type": "error", "code": "overloaded", "message": _REASON, "retryable": True})
_REFUSAL = (
    "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(_BODY)}\r\n\r\n{_BODY}"
).encode()


class Listener:
    """When it is full, a newcomer takes the place of the oldest connection that has asked nothing.

    If all have asked for something, the newcomer is refused before its request is parsed.
    """

    def __init__(
        self,
        port: socket.socket,
        tls: ssl.SSLContext | None,
        patience: float,
        counter: SharedCounter,
    ) -> None:
        self._socket, self._tls, self._patience, self._counter = port, tls, patience, counter
        port.setblocking(False)
        self.limit = max((_allow_many_files() - _RESERVED_FILES) // _FILES_FOR_A_CONNECTION, 1)
        self._silent: dict[asyncio.Task[None], Peer] = {}  # the oldest first
        self._next_log = 0.0

    async def run(self, new_peer: Callable[[], Peer], peers: Collection[object]) -> None:
        """`peers` is kept up to date with those that are connected, past any TLS handshake."""
        loop, handshakes = asyncio.get_running_loop(), set[Peer]()

        async def attend(connection: socket.socket, peer: Peer) -> None:
            patience = self._patience if self._tls else None
            try:
                with contextlib.suppress(OSError):
                    await loop.connect_accepted_socket(
                        lambda: peer, connection, ssl=self._tls, ssl_handshake_timeout=patience
                    )
                    handshakes.discard(peer)
                    await peer.until_first_request()
            finally:
                handshakes.discard(peer)

        with self._socket:
            while True:
                try:
                    connection = await self._accept(lambda: len(peers) + len(handshakes))
                except OSError:
                    await asyncio.sleep(_RETRY_S)
                    continue
                if len(peers) + len(handshakes) >= self.limit and not self._drop_a_silent_one():
                    self._refuse(connection, loop.time())
                else:
                    handshakes.add(peer := new_peer())
                    task = asyncio.create_task(attend(connection, peer))
                    self._silent[task] = peer
                    task.add_done_callback(lambda done: self._silent.pop(done, None))
                await asyncio.sleep(0)  # a flood of connections must leave time for the open ones

    async def _accept(self, count: Callable[[], int]) -> socket.socket:
        """Of the workers on the port, one with more connections lets the others go first."""
        loop = asyncio.get_running_loop()
        if not isinstance(self._counter, SqliteCounter):
            return (await loop.sock_accept(self._socket))[0]
        while True:
            self._counter.set(_CONNECTIONS, count())
            if not await _has_caller(self._socket):
                continue
            if any(other < count() for other in self._counter.others(_CONNECTIONS)):
                await asyncio.sleep(_COURTESY_S)
            with contextlib.suppress(BlockingIOError):
                connection, _ = self._socket.accept()
                connection.setblocking(False)
                return connection

    def _drop_a_silent_one(self) -> bool:
        if task := next((each for each, peer in self._silent.items() if not peer.has_asked), None):
            self._silent.pop(task).drop()
            task.cancel()
        return task is not None

    def _refuse(self, connection: socket.socket, now: float) -> None:
        with connection, contextlib.suppress(OSError):
            if not self._tls:
                connection.send(_REFUSAL)
                connection.recv(1 << 16)  # closing on unread bytes would reset the connection
        metrics.REFUSALS.labels("overloaded").inc()
        if now >= self._next_log:
            self._next_log = now + _LOG_EVERY_S
            logs.warning("refused", code="overloaded", reason=_REASON, limit=self.limit)


async def _has_caller(port: socket.socket) -> bool:
    """Wait a while for a connection, and leave it in the queue."""
    loop, has_come = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(port, has_come.set)
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(has_come.wait(), _RECOUNT_S)
    finally:
        loop.remove_reader(port)
    return has_come.is_set()


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        dual_stack = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=dual_stack
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"port {port} is taken; choose another with {flag}") from None
        raise StartError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setblocking(False)
    return listener


def _allow_many_files() -> int:
    """The usual limit of 1,024 is less than one gateway can hold. Returns the new one."""
    if sys.platform == "win32":
        return _MOST_OPEN_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = min(_MOST_OPEN_FILES, hard) if hard > 0 else _MOST_OPEN_FILES
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _MOST_OPEN_FILES)
