"""A bare WebSocket caller, for protocols whose clients are not on PyPI and for bad input."""

import asyncio
import contextlib
from collections.abc import AsyncIterable

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.e2e.calls import PATIENCE


def pieces(data, size):
    return [data[first : first + size] for first in range(0, len(data), size)]


async def exchange(server, path, frames, until=lambda reply: False, **connection):
    """Send the frames. Return the replies up to the close or `until`, and the socket."""
    replies = []
    async with (
        asyncio.timeout(PATIENCE),
        connect(server.ws_url + path, ping_interval=None, proxy=None, **connection) as socket,
    ):
        sender = asyncio.create_task(_send(socket, frames))
        with contextlib.suppress(ConnectionClosed):
            async for reply in socket:
                replies.append(reply)
                if until(reply):
                    break
        await sender
    return replies, socket


async def _send(socket, frames):
    with contextlib.suppress(ConnectionClosed):
        if isinstance(frames, AsyncIterable):
            async for frame in frames:
                await socket.send(frame)
        else:
            for frame in frames:
                await socket.send(frame)
