"""Twilio's Media Streams, on `/v1/twilio`. No message carries text back, so a callback gets it."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Done
from tritone_gateway.dialects.calls import Call
from tritone_gateway.dialects.interface import (
    Authenticate,
    Close,
    Command,
    Dialect,
    End,
    Fields,
    Post,
    Reply,
    Report,
    SocketEndpoint,
    TrackAudio,
    read_object,
)

_TRACKS = ("inbound", "outbound")  # by their channels
_RATE = 8_000
_FORMAT = {"encoding": "audio/x-mulaw", "sampleRate": _RATE, "channels": 1}


class Twilio(Dialect):
    name = "twilio"

    def __init__(self, query: Fields) -> None:
        self._query, self._call = query, Call(is_one_way=True)
        self._tracks: list[str] = []  # those that `start` named
        self._seconds = 0.0  # the last timestamp

    def decode(self, frame: bytes | str) -> Iterator[Command | Post]:
        message = {} if isinstance(frame, bytes) else read_object(frame)
        event = message.get("event")
        if not isinstance(event, str):
            raise invalid_argument("every frame must be a JSON object with an event")
        if event not in ("start", "media", "dtmf", "stop"):
            return  # such as `connected` and `mark`
        if (event == "start") == bool(self._tracks):
            raise invalid_argument("start must come once, before media, dtmf and stop")
        details = _object(message, event)
        if event == "start":
            yield from self._start(details)
        elif event == "media":
            yield self._media(details)
        elif event == "dtmf":
            channel = int(details.get("track") == "outbound_track")
            yield from self._call.press(details.get("digit"), channel, self._seconds)
        else:
            yield End()

    def encode(self, event: Report) -> Iterator[Reply | Post]:
        is_moved = self._tracks == ["outbound"]  # a lone track is the stream's channel 0
        for post in self._call.report(event):
            if is_moved and isinstance(post, Post) and "channel" in post.message:
                post = replace(post, message={**post.message, "channel": 1})
            yield post
        if isinstance(event, Done):
            yield Close()

    def _start(self, details: dict[str, Any]) -> Iterator[Command]:
        given = self._query | _object(details, "customParameters")
        key = given.get("api_key")
        yield Authenticate(key if isinstance(key, str) else None)
        named = details.get("tracks") or ["inbound"]
        if not isinstance(named, list) or any(each not in _TRACKS for each in named):
            raise invalid_argument('tracks must list "inbound", "outbound" or both')
        stated = _object(details, "mediaFormat")
        if any(stated.get(name, value) != value for name, value in _FORMAT.items()):
            raise invalid_argument("mediaFormat must be audio/x-mulaw, at 8000 Hz with one channel")
        self._tracks = [each for each in _TRACKS if each in named]
        count = len(self._tracks)
        audio = {"encoding": "mulaw", "sample_rate": _RATE, "channels": count}
        options = {"tag": details.get("callSid")} | self._call.read(given)
        yield from self._call.open(options | audio | {"split_channels": count > 1})

    def _media(self, details: dict[str, Any]) -> TrackAudio:
        track, timestamp = details.get("track", self._tracks[0]), details.get("timestamp")
        if track not in self._tracks:
            raise invalid_argument("a media event's track must be one that start named")
        try:
            audio = base64.b64decode(details["payload"], validate=True)
        except (KeyError, TypeError, ValueError):
            raise invalid_argument("a media event's payload must be base64") from None
        if timestamp is None:
            return TrackAudio(self._tracks.index(track), audio)
        if not re.fullmatch("[0-9]{1,15}", str(timestamp)):
            raise invalid_argument("a timestamp must be a whole number of milliseconds")
        self._seconds = int(timestamp) / 1000
        return TrackAudio(self._tracks.index(track), audio, self._seconds)


def _object(message: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := message.get(name) or {}, dict):
        raise invalid_argument(f"{name} must be a JSON object")
    return value


ENDPOINTS = [
    SocketEndpoint("/v1/twilio", lambda handshake: Twilio(handshake.fields), key_may_follow=True)
]
