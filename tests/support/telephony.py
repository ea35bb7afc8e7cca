"""What Twilio and Asterisk send, and a receiver of callbacks on loopback."""

import asyncio
import base64
import json
import struct
import uuid

from aiohttp import web
from standardwebhooks import Webhook

from tests.support.servers import free_ports

SECRET = "whsec_" + base64.b64encode(b"no secret, for it is in a test").decode()
PACKET = 160  # samples in 20 ms
STOP = json.dumps({"event": "stop", "stop": {"callSid": "CA1"}})
DIGIT = json.dumps({"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "7"}})


def twilio_start(tracks=("inbound",), sid="CA1", **parameters):
    shape = {"encoding": "audio/x-mulaw", "sampleRate": 8_000, "channels": 1}
    start = {"callSid": sid, "tracks": list(tracks), "mediaFormat": shape}
    return [
        json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}),
        json.dumps({"event": "start", "start": start | {"customParameters": parameters}}),
    ]


def twilio_media(ms=0, **tracks):
    """Each track's mu-law bytes, in packets that take turns. `ms` is the first timestamp."""
    return [
        json.dumps(
            {
                "event": "media",
                "streamSid": "MZ1",
                "media": {
                    "track": track,
                    "chunk": str(first // PACKET + 1),
                    "timestamp": str(ms + first // 8),
                    "payload": base64.b64encode(audio[first : first + PACKET]).decode(),
                },
            }
        )
        for first in range(0, max(map(len, tracks.values())), PACKET)
        for track, audio in tracks.items()
        if first < len(audio)
    ]


def packet(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload


def audiosocket_start(tag):
    return packet(0x01, uuid.UUID(tag).bytes)


def audiosocket_audio(pcm, kind=0x10):
    return [packet(kind, pcm[first : first + 320]) for first in range(0, len(pcm), 320)]


class Receiver:
    """It listens within `async with`, and keeps the events whose signature is right."""

    def __init__(self, port=None):
        self.port = port or free_ports(1)[0]
        self.url = f"http://127.0.0.1:{self.port}/hooks"
        self.events, self.requests = [], []
        self.answer = lambda request: asyncio.sleep(0, web.Response(text="ok"))

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._take), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    def of(self, tag, kind=None):
        return [e for e in self.events if e["tag"] == tag and kind in (None, e["type"])]

    async def whole(self, tag, seconds=90):
        """A call's events, once its last has come."""
        async with asyncio.timeout(seconds):
            while not {"done", "error", "Metadata"} & {each["type"] for each in self.of(tag)}:
                await asyncio.sleep(0.01)
        return self.of(tag)

    async def _take(self, request):
        self.requests.append(request)
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        if (response := await self.answer(request)).status == 200:
            self.events.append(event)
        return response
