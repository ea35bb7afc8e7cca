"""Receives the gateway's callbacks, checks their signatures, and prints each call as it goes.

TRITONE_WEBHOOK_SECRET=whsec_... python examples/callback_receiver.py [PORT]
"""

import os
import sys
from collections import deque
from typing import Any

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["TRITONE_WEBHOOK_SECRET"])
recent: deque[str] = deque(maxlen=10_000)


async def receive(request: web.Request) -> web.Response:
    try:
        event = webhook.verify(await request.read(), dict(request.headers))
    except WebhookVerificationError:
        raise web.HTTPUnauthorized from None
    if (id := request.headers["webhook-id"]) not in recent:  # it comes again if our reply was lost
        show(event)
        recent.append(id)
    return web.Response()


def show(event: dict[str, Any]) -> None:
    match event:
        case {"type": "final", "text": text} if text:
            line = f"{event['start']:.1f} s, channel {event['channel']}: {text}"
        case {"type": "dtmf"}:
            line = f"pressed {event['digit']}"
        case {"type": "done"}:
            line = f"ended after {event['duration']:.1f} s, {event.get('lost', 0)} events lost"
        case {"type": "error"}:
            line = f"failed: {event['message']}"
        case _:
            return
    print(event["tag"], line, flush=True)


def main(port: str = "8080") -> None:
    app = web.Application()
    app.router.add_post("/calls", receive)
    web.run_app(app, host="127.0.0.1", port=int(port), print=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
