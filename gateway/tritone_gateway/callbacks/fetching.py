"""Downloads audio from an address that the operator allows."""

import asyncio
from collections.abc import AsyncGenerator

import aiohttp
from yarl import URL

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.session.interface import now
from tritone_gateway.callbacks.urls import AllowedUrls
from tritone_gateway.recordings import check_size

MAX_REDIRECTS = 5
SILENCE_S = 40
SLOWEST = 16 << 10  # bytes a second, after the first SILENCE_S

_READ_BYTES = 1 << 18


async def fetch(address: str, allowed: AllowedUrls) -> AsyncGenerator[bytes, None]:
    """Use it within `contextlib.aclosing`. No error quotes the address, which may be secret."""
    url, size = allowed.check("url", address), 0
    timeout = aiohttp.ClientTimeout(connect=SILENCE_S, sock_read=SILENCE_S)
    try:
        async with aiohttp.ClientSession(timeout=timeout, auto_decompress=False) as http:
            async with asyncio.timeout(SILENCE_S):
                reply = await _follow(http, _as_given(address, url), allowed)
            async with reply:
                _check_status(reply.status)
                check_size(reply.content_length or 0)
                began = now()
                async for data in reply.content.iter_chunked(_READ_BYTES):
                    check_size(size := size + len(data))
                    if now() > began + SILENCE_S + size / SLOWEST:
                        raise TimeoutError
                    yield data
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = type(error).__name__
        raise TritoneError("unavailable", f"the audio at url cannot be fetched: {cause}") from None


def file_name_in(address: str) -> str:
    """Its suffix tells the format of audio without a header."""
    return address.partition("#")[0].partition("?")[0].rpartition("/")[2]


def _as_given(address: str, checked: URL) -> URL:
    """A signed query must not be quoted anew."""
    query = address.partition("#")[0].partition("?")[2]
    if not (query and query.isascii()):
        return checked
    return URL(f"{checked.with_query(None).with_fragment(None)}?{query}", encoded=True)


async def _follow(
    http: aiohttp.ClientSession, url: URL, allowed: AllowedUrls
) -> aiohttp.ClientResponse:
    for _ in range(MAX_REDIRECTS + 1):
        reply = await http.get(url, allow_redirects=False, headers={"Accept-Encoding": "identity"})
        if not (300 <= reply.status < 400 and "location" in reply.headers):
            return reply
        reply.close()
        target = str(url.join(URL(reply.headers["location"], encoded=True)))
        url = _as_given(target, allowed.check("the redirect of url", target))
    raise invalid_argument(f"url redirects more than {MAX_REDIRECTS} times")


def _check_status(status: int) -> None:
    if status != 200:
        code = "unavailable" if status >= 500 or status in (408, 429) else "invalid_argument"
        raise TritoneError(code, f"the audio at url cannot be fetched: HTTP {status}")
