"""A worker's callbacks: who may have one, and the signed POST of an event."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import aiohttp
from standardwebhooks import Webhook
from yarl import URL

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.session.interface import now
from tritone_gateway import metrics
from tritone_gateway.callbacks.outbox import Outbox
from tritone_gateway.callbacks.urls import AllowedUrls, parse_url
from tritone_gateway.settings import Settings, StartError

MAX_KEY_BYTES = 64 << 20  # that wait for one key's receivers; beyond it, the key opens no more

_OUTBOX_BYTES = 16 << 10  # what even an empty one counts as
_ANSWER_S = 15
_CONNECTIONS_TO_A_HOST = 256
_REPLY_BYTES = 16 << 10  # are read, so that the connection can be used again
_SECRET = re.compile(r"(whsec_)?[A-Za-z0-9+/]{32,}={0,2}")


class Sender:
    """Each outbox has a task of its own, which outlives the stream and delays no other."""

    def __init__(self, settings: Settings) -> None:
        with _checking("--allow-url"):
            self.allowed = AllowedUrls(settings.allowed_urls)
        with _checking("--callback"):
            self._default = parse_url(settings.callback) if settings.callback else None
        with _checking("--webhook-secret"):
            self._signers = [_signer(each) for each in settings.webhook_secrets]
        self._outboxes: dict[Outbox, asyncio.Task[None]] = {}
        self._http: aiohttp.ClientSession | None = None
        self._is_closed = False
        metrics.CALLBACK_BACKLOG.set_function(lambda: sum(each.size for each in self._outboxes))

    def open(self, address: str | None, tag: str | None, key_name: str | None) -> Outbox:
        """With no address, the events go to the operator's callback."""
        url = self._default if address is None else self.allowed.check("callback", address)
        if url is None:
            raise invalid_argument(
                "the text has nowhere to go: start the gateway with --callback, or name a callback"
            )
        if self._is_closed:
            raise TritoneError("shutting_down", "the server is shutting down")
        held = (each.size + _OUTBOX_BYTES for each in self._outboxes if each.key_name == key_name)
        if sum(held) >= MAX_KEY_BYTES:
            raise TritoneError("overloaded", "too many events are waiting for their callbacks")
        outbox = Outbox(partial(self.post, url), tag, key_name)
        self._outboxes[outbox] = task = asyncio.create_task(outbox.run())
        task.add_done_callback(lambda _: self._outboxes.pop(outbox))
        return outbox

    async def drain(self, deadline: float) -> None:
        """Deliver what is queued until then. What is left is counted as lost."""
        while any(each.size for each in self._outboxes) and now() < deadline:
            await asyncio.sleep(0.05)
        self._is_closed = True
        for task in self._outboxes.values():
            task.cancel()
        await asyncio.gather(*self._outboxes.values(), return_exceptions=True)
        if self._http:
            await self._http.close()

    async def post(self, url: URL, id: str, body: bytes, method: str = "POST") -> int | str:
        """Return the reply's status, or else the kind of failure."""
        self._http = self._http or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, limit_per_host=_CONNECTIONS_TO_A_HOST),
            timeout=aiohttp.ClientTimeout(total=_ANSWER_S),
            cookie_jar=aiohttp.DummyCookieJar(),  # or one tenant's would go with another's events
            auto_decompress=False,
        )
        time = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(time.timestamp())),
        }
        if signatures := [each.sign(id, time, body) for each in self._signers]:
            headers["webhook-signature"] = " ".join(signatures)
        try:
            posting = self._http.request(
                method, url, data=body, headers=headers, allow_redirects=False
            )
            async with posting as reply:
                await reply.content.read(_REPLY_BYTES)
                return reply.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return type(error).__name__  # its message may quote the address


def _signer(secret: str) -> Webhook:
    with contextlib.suppress(ValueError):
        if _SECRET.fullmatch(secret):
            return Webhook(secret)
    raise ValueError("must be whsec_ and then at least 24 random bytes in base64")


@contextlib.contextmanager
def _checking(flag: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise StartError(f"{flag} {error}") from None
