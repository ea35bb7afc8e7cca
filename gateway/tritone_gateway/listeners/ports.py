"""Takes ports, and says how many connections the process has descriptors for."""

import contextlib
import errno
import socket
import sys

from tritone_gateway.settings import StartError

_MOST_OPEN_FILES = 65_536
_RESERVED_FILES = 64  # for the nodes, the supervisor and the interpreter
_FILES_FOR_A_CONNECTION = 2  # its socket, and the file in which its audio may wait
_LARGEST_SHARE = 128
_SEND_BUFFER_BYTES = 64 << 10  # megabytes of it would hide a client that has stopped reading


def take_port(host: str, port: int, flag: str, is_shared: bool) -> socket.socket:
    try:
        taken = _listen(host, port, reuse_port=False)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"port {port} is taken; choose another with {flag}") from None
        raise StartError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    if is_shared:  # only now, or a second gateway would join the first without a word
        taken.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return taken


def join_port(host: str, port: int) -> socket.socket:
    """One that the first worker has taken. The kernel deals new connections among them."""
    return _listen(host, port, reuse_port=True)


def connection_limits(ports: int) -> list[int]:
    """The main port's comes first. Each other port has a small share."""
    whole = max((_allow_many_files() - _RESERVED_FILES) // _FILES_FOR_A_CONNECTION, 1)
    shares = [min(whole // (2 * ports), _LARGEST_SHARE)] * (ports - 1)
    return [whole - sum(shares), *shares]


def _listen(host: str, port: int, reuse_port: bool) -> socket.socket:
    listener = socket.create_server(
        (host, port),
        family=socket.AF_INET6 if ":" in host else socket.AF_INET,
        backlog=2048,
        reuse_port=reuse_port,
        dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
    )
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
