"""A proxy in front of a test's own gateway, which can fail as networks do."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._target = ("127.0.0.1", urlsplit(target).port)
        self._sockets = set()
        self._fault = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self._hang_up()
        self.server_close()

    @contextlib.contextmanager
    def down(self):
        """Closes every connection, and each new one."""
        self._fault = "down"
        self._hang_up()
        yield
        self._fault = None

    @contextlib.contextmanager
    def swallowing(self):
        """Drops the traffic of WebSockets without a word. Those that it hit stay dead."""
        self._fault = "swallowing"
        yield
        self._fault = None

    def finish_request(self, browser, address):
        with contextlib.suppress(OSError), socket.create_connection(self._target) as gateway:
            self._sockets |= {browser, gateway}
            is_websocket, is_dead = threading.Event(), threading.Event()

            def carry(source, sink):
                with contextlib.suppress(OSError):
                    while self._fault != "down" and (data := source.recv(1 << 16)):
                        if data.startswith(b"GET /page/stream"):
                            is_websocket.set()
                        if is_websocket.is_set() and self._fault == "swallowing":
                            is_dead.set()
                        if not is_dead.is_set():
                            sink.sendall(data)
                    if not (is_dead.is_set() and sink is browser):
                        sink.shutdown(socket.SHUT_RDWR)

            threading.Thread(target=carry, args=[gateway, browser], daemon=True).start()
            carry(browser, gateway)

    def _hang_up(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
