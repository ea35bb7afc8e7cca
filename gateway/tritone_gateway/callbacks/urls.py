"""Decides whether a caller may name an address. It parses as the client that then calls it does."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from yarl import URL

from tritone_common.protocol.errors import invalid_argument

MAX_URL_CHARACTERS = 2_048

_UNSAFE = re.compile(r"[\x00-\x20\x7f\\\ud800-\udfff]")
# Servers differ in what they take for a step up: some read "\" as "/", or drop a ";" and its rest.
_STEP_UP = re.compile(r"[/\\]\.\.\s*(?:[/\\;?#\x00]|$)")


def parse_url(text: str) -> URL:
    """Raises ValueError with what the address must be. No message quotes it: it may be secret."""
    if len(text) > MAX_URL_CHARACTERS:
        raise ValueError(f"may have at most {MAX_URL_CHARACTERS:,} characters")
    if _UNSAFE.search(text):
        raise ValueError("must hold no space, backslash or control character")
    try:
        url, path = URL(text), URL(text, encoded=True).raw_path
        is_web = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        is_web = False
    if not is_web:
        raise ValueError("must be an http:// or https:// address")
    while path != (path := unquote(path)):  # each proxy on the way may decode it once
        pass
    if _STEP_UP.search(path):
        raise ValueError("must have no .. in its path")
    return url


class AllowedUrls:
    """A prefix allows its own scheme, host and port, and the paths that begin with its segments."""

    def __init__(self, prefixes: Iterable[str]) -> None:
        urls = [parse_url(each) for each in prefixes]
        if any(url.user or url.password or url.query_string or url.fragment for url in urls):
            raise ValueError("must have no user, password, query or fragment")
        self._prefixes = [_parts(url) for url in urls]

    def check(self, name: str, text: str) -> URL:
        """`name` is the option that gave it."""
        try:
            parts = _parts(url := parse_url(text))
        except ValueError as error:
            raise invalid_argument(f"{name} {error}") from None
        if not any(parts[: len(prefix)] == prefix for prefix in self._prefixes):
            raise invalid_argument(f"{name} is not an address that --allow-url permits")
        return url


def _parts(url: URL) -> tuple[object, ...]:
    *segments, last = url.parts
    return url.scheme, url.raw_host, url.port, *segments, *([last] if last else [])
