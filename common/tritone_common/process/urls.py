"""Reads a server's address as users write it."""

from urllib.parse import SplitResult, urlsplit

_PATH = "/v1/stream"
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss", "grpc": "grpc"}


def read_url(url: str) -> SplitResult:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in _SCHEMES or not parts.hostname or parts.port == 0:
        raise ValueError(
            "the URL must look like http://host:6006, https://host or grpc://host:8001"
        )
    path = parts.path.rstrip("/").removesuffix(_PATH) + _PATH
    return parts._replace(scheme=_SCHEMES[parts.scheme], path=path, fragment="")
