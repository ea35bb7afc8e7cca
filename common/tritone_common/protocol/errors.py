"""How a stream or a request fails, wherever that is found."""

import re
from typing import NamedTuple


class _Kind(NamedTuple):
    retryable: bool
    http_status: int
    close_code: int  # of a WebSocket


CODES = {
    "invalid_argument": _Kind(False, 400, 1008),
    "unauthenticated": _Kind(False, 401, 1008),
    "forbidden": _Kind(False, 403, 1008),
    "not_found": _Kind(False, 404, 1008),
    "conflict": _Kind(False, 409, 1008),
    "too_large": _Kind(False, 413, 1009),
    "internal": _Kind(False, 500, 1011),
    "unavailable": _Kind(True, 503, 1011),
    "expired": _Kind(True, 503, 1011),
    "shutting_down": _Kind(True, 503, 1012),
    "overloaded": _Kind(True, 503, 1013),
}

_AS_TEXT = re.compile(rf"\b({'|'.join(CODES)}): (.*)", re.DOTALL)


class TritoneError(Exception):
    """A stream or a request failed. If `retryable`, the same one may succeed later."""

    def __init__(self, code: str, message: str, retryable: bool | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = kind_of(code).retryable if retryable is None else retryable

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def kind_of(code: str) -> _Kind:
    return CODES.get(code, CODES["internal"])


def invalid_argument(message: str) -> TritoneError:
    return TritoneError("invalid_argument", message)


def error_in(text: str) -> TritoneError | None:
    """An error crosses Triton as its `str`, in front of which Triton may put words of its own."""
    found = _AS_TEXT.search(text)
    return TritoneError(found[1], found[2]) if found else None
