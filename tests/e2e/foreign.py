"""For calling in other servers' protocols."""

import asyncio
import contextlib
import io
import wave
from collections.abc import AsyncIterable

from deepgram import DeepgramClientEnvironment
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.e2e.calls import PATIENCE
from tests.support.audio import RATE, pcm16


def pieces(data, size):
    return [data[first : first + size] for first in range(0, len(data), size)]


def wav_of(samples):
    """The file for samples of shape [time] or [time, channels]."""
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((samples.size // len(samples), 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm16(samples))
    return data.getvalue()


def deepgram_environment(server):
    http, ws = server.url, server.ws_url
    return DeepgramClientEnvironment(base=http, production=ws, agent=ws, agent_rest=http)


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
