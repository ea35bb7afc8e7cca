"""Deepgram's live protocol, on `/v1/listen`."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Done, Final, Finalized, Partial, Ready, SpeechStarted
from tritone_common.session.interface import Progress, Start
from tritone_gateway.dialects.deepgram.feed import Feed
from tritone_gateway.dialects.deepgram.query import LEAST_UTTERANCE_END_MS
from tritone_gateway.dialects.deepgram.results import (
    Call,
    Message,
    alternative,
    model_info,
    summary,
    warnings,
)
from tritone_gateway.dialects.interface import (
    Close,
    Command,
    Dialect,
    End,
    Finalize,
    Reply,
    Report,
    read_object,
)
from tritone_gateway.dialects.settings import live
from tritone_gateway.dialects.text import timed_words


@dataclass
class _Channel:
    settled: float = 0.0  # where the next result starts
    segment: int = -1  # the last one heard of
    turn_is_open: bool = False
    last_word_end: float | None = None  # until UtteranceEnd has told it
    quiet_since: float = 0.0
    finalized: bool = False


class DeepgramLive(Dialect):
    name = "deepgram"

    def __init__(self, call: Call) -> None:
        self._query = query = call.query
        self._feed = Feed(query.audio, query.opus_channels, self._start)
        self._call = call
        self._digest = hashlib.sha256()
        count = query.audio.channels if query.audio.split_channels else 1
        self._channels = defaultdict(_Channel, {index: _Channel() for index in range(count)})

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        command = frame if isinstance(frame, bytes) else read_object(frame).get("type")
        yield from self._feed.take(frame, is_control=command in ("KeepAlive", "Configure"))
        match command:
            case bytes():
                self._digest.update(command)
            case "KeepAlive":
                pass
            case "Finalize":
                yield Finalize()
            case "CloseStream":
                yield End()
            case "Configure":
                yield json.dumps(self._refuse_to_configure())
            case _:
                raise invalid_argument('type must be "KeepAlive", "Finalize" or "CloseStream"')

    def encode(self, event: Report) -> Iterator[Reply]:
        yield from map(json.dumps, self._messages(event))
        if isinstance(event, Done):
            yield Close()

    def _start(self, audio: AudioFormat) -> Start:
        query = self._query
        options = {
            "partials": query.interim_results,
            "tokens": query.interim_results,  # only such partials have times
            "speech_events": query.vad_events,
            "endpoint_ms": query.endpoint_ms,
        }
        return live(audio, query.options | options, progress=True, model_if_served=query.model)

    def _messages(self, event: Report) -> Iterator[Message]:
        match event:
            case Ready():
                self._call = self._call.opened(event)
            case Partial() | Final():
                yield from self._hear(event)
            case SpeechStarted(index, time):
                yield self._notice("SpeechStarted", index, timestamp=time)
            case Progress(index, settled):
                yield from self._pass_silence(index, settled)
            case Finalized():  # Pipecat waits for an answer even if nothing was said
                for index, channel in self._channels.items():
                    if not channel.finalized:
                        yield self._nothing(index, "finalize")
                    channel.finalized = False
            case Done(duration):
                about = summary(self._call, duration, len(self._channels))
                yield {"type": "Metadata", **about, "sha256": self._digest.hexdigest()}
            case TritoneError():
                variant = "SchemaError" if event.code == "invalid_argument" else "ServerError"
                told = {"variant": variant, "code": event.code, "description": event.message}
                yield {"type": "Error", **told}

    def _hear(self, event: Partial | Final) -> Iterator[Message]:
        channel = self._channels[event.channel]
        if event.segment != channel.segment:
            channel.segment = event.segment
            yield from self._pass_silence(event.channel, event.start or 0.0)
        if isinstance(event, Partial):
            if self._query.interim_results:
                yield self._results(event)
            return
        self._call = self._call.having_heard(event.language)
        yield self._results(event)
        channel.settled = max(channel.settled, event.end)
        channel.finalized |= event.reason == "finalize"
        channel.turn_is_open = event.reason == "length"
        if words := timed_words(event):
            channel.last_word_end, channel.quiet_since = words[-1].end, event.end
        elif channel.turn_is_open:
            channel.quiet_since = event.end
        if event.reason in ("idle", "end"):
            yield from self._pass_silence(event.channel, float("inf"))

    def _pass_silence(self, index: int, until: float) -> Iterator[Message]:
        channel, query = self._channels[index], self._query
        pause_ms = (until - channel.quiet_since) * 1000
        if channel.turn_is_open and pause_ms >= max(query.endpoint_ms or 0, LEAST_UTTERANCE_END_MS):
            channel.turn_is_open = False  # a segment that was cut for its length was the last
            yield self._nothing(index, "endpoint")
        is_over = query.utterance_end_ms and pause_ms >= query.utterance_end_ms
        if is_over and channel.last_word_end is not None:
            yield self._notice("UtteranceEnd", index, last_word_end=channel.last_word_end)
            channel.last_word_end = None

    def _nothing(self, index: int, reason: str) -> Message:
        settled = self._channels[index].settled
        return self._results(Final(index, 0, "", settled, settled, reason=reason))

    def _results(self, event: Partial | Final) -> Message:
        start = self._channels[event.channel].settled
        reason = event.reason if isinstance(event, Final) else None
        goes_on = reason in (None, "length", "speaker") or (
            reason == "endpoint" and not self._query.endpoint_ms
        )
        return {
            "type": "Results",
            "channel_index": [event.channel, len(self._channels)],
            "start": start,
            "duration": round(max((event.end or 0.0) - start, 0.0), 3),
            "is_final": isinstance(event, Final),
            "speech_final": not goes_on,
            "from_finalize": reason == "finalize",
            "channel": {"alternatives": [alternative([event], self._query.filters)]},
            "metadata": {
                "request_id": self._call.request_id,
                "model_uuid": self._call.model,
                "model_info": model_info(self._call),
                **warnings(self._call.ignored),
            },
        }

    def _notice(self, kind: str, index: int, **time: float) -> Message:
        return {"type": kind, "channel": [index, len(self._channels)], **time}

    def _refuse_to_configure(self) -> Message:
        return {
            "type": "ConfigureFailure",
            "request_id": self._call.request_id,
            "code": "CONFIGURE_KEYTERMS_NOT_SUPPORTED",
            "description": "settings cannot change during a stream",
        }
