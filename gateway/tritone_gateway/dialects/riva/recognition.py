"""Riva's `Recognize` and `StreamingRecognize`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Done, EagerFinal, Final, Finalized, Partial, Ready
from tritone_common.protocol.models import ModelInfo
from tritone_common.session.interface import Start
from tritone_common.transcript.text import joined
from tritone_gateway import logs
from tritone_gateway.dialects.deepgram.profanity import without_profanity
from tritone_gateway.dialects.interface import Action, Close, End, Finalize, MessageDialect, Report
from tritone_gateway.dialects.limits import check_length
from tritone_gateway.dialects.riva.config import SOURCES, not_applied, other_keys, start_of
from tritone_gateway.dialects.riva.messages import Message, make, parse
from tritone_gateway.dialects.text import Appender, Transcript, timed_words

MAX_STREAMED_BYTES = 16 << 20  # of one request

_MOST_NAMES = 32
_PIECE_BYTES = 1 << 18
_LAST_MS = 2**31 - 1  # 24 days
# Not the marks within a word or a number, nor a mask's brackets.
_PUNCTUATION = re.compile(r'[.,!?;:…"“”]+(?=\s|$)|["“”¿¡。，！？、；：]+')

# A request as it came, or None when there are no more. Bytes would be taken for audio.
Request = memoryview | None
Reply = Message | TritoneError  # the last is the call's status


class Recognition(MessageDialect[Request, Reply]):
    """What both calls have in common."""

    def __init__(self, models: Sequence[ModelInfo]) -> None:
        self.unsupported: list[str] = []  # for the call's trailing metadata
        self._models = models
        self._config: Message = None
        self._id: Message = None
        self._spacing = Appender()  # Riva's clients join results with nothing between

    def _begin(self, config: Message, is_live: bool, partials: bool = False) -> Start:
        self._config = make("Config")
        self._config.CopyFrom(config)  # a part of a message would keep all of its memory
        start = start_of(config, is_live, partials)
        self._report(not_applied(config, start))
        return start

    def _take_id(self, request: Message) -> None:
        if request.id.value:
            check_length("id", request.id.value)
            self._id = {"value": request.id.value}

    def _opened(self, ready: Ready) -> None:
        self._report(SOURCES.get(option, option) for option in ready.unsupported)
        passes = (each for model in self._models for each in model.passes)
        never_punctuates = [each.name for each in passes if not each.punctuates]
        if (
            self._config.enable_automatic_punctuation
            and ready.settings["model"] in never_punctuates
        ):
            self._report(["enable_automatic_punctuation"])

    def _report(self, names: Iterable[str]) -> None:
        fresh = [name for name in dict.fromkeys(names) if name not in self.unsupported]
        if fresh := fresh[: _MOST_NAMES - len(self.unsupported)]:
            self.unsupported += fresh
            fields = sorted({name.partition("[")[0] for name in fresh})  # a key is a caller's text
            logs.info("options not applied", dialect=self.name, options=fields)

    def _alternative(self, final: Final) -> dict[str, Any]:
        config, words = self._config, timed_words(final)
        if config.profanity_filter and (final.language or "en").partition("-")[0] != "en":
            self._report(["profanity_filter"])
        alternative: dict[str, Any] = {
            "transcript": self._spacing.append(self._written(final.text)),
            "confidence": fmean(word.confidence for word in words) if words else 0,
            "language_code": [final.language] if final.language else [],
        }
        if config.enable_word_time_offsets or config.diarization_config.enable_speaker_diarization:
            alternative["words"] = [
                {
                    "word": written,
                    "start_time": min(round(word.start * 1000), _LAST_MS),
                    "end_time": min(round(word.end * 1000), _LAST_MS),
                    "confidence": word.confidence,
                    "speaker_tag": 0 if final.speaker is None else final.speaker + 1,
                }
                for word in words
                if (written := self._written(word.word))
            ]
        return alternative

    def _written(self, text: str) -> str:
        if not self._config.enable_automatic_punctuation:
            text = joined(piece.strip() for piece in _PUNCTUATION.split(text))
        return without_profanity(text) if self._config.profanity_filter else text


class Recognize(Recognition):
    name = "riva-file"

    def __init__(self, models: Sequence[ModelInfo]) -> None:
        super().__init__(models)
        self._transcript = Transcript()  # which has the limit of one reply
        self._response = make("Response")

    def decode(self, frame: Request) -> Iterator[Action]:
        self._take_id(request := parse("Request", frame or b""))
        start, audio = self._begin(request.config, is_live=False), request.audio
        del request  # a third copy of the audio
        yield start
        yield from (audio[at : at + _PIECE_BYTES] for at in range(0, len(audio), _PIECE_BYTES))
        yield End()

    def encode(self, event: Report) -> Iterator[Reply | Close]:
        match event:
            case Ready():
                self._opened(event)
            case Final(channel=channel, text=text, end=end) if text:
                self._transcript.add(event)
                self._response.results.add(
                    alternatives=[self._alternative(event)],
                    channel_tag=channel + 1,
                    audio_processed=end,
                )
            case Done():
                self._response.MergeFrom(make("Response", id=self._id))
                yield self._response
                yield Close()
            case TritoneError():
                yield event


class StreamingRecognize(Recognition):
    name = "riva"

    def __init__(self, models: Sequence[ModelInfo]) -> None:
        super().__init__(models)
        self._processed = 0.0  # seconds
        self._showing: set[int] = set()  # the channels whose last result was a partial
        self._has_answered = False  # the `force_eou` that is being served

    def decode(self, frame: Request) -> Iterator[Action]:
        if frame is not None and len(frame) > MAX_STREAMED_BYTES:
            most = MAX_STREAMED_BYTES >> 20
            raise TritoneError("too_large", f"a request of a stream holds at most {most} MiB")
        request = parse("StreamingRequest", frame or b"")
        if request.HasField("streaming_config") != (self._config is None):
            raise invalid_argument("streaming_config must be in the first request, and no other")
        self._take_id(request)
        if self._config is None:
            asked = request.streaming_config
            yield self._begin(asked.config, is_live=True, partials=asked.interim_results)
        if audio := request.audio_content:
            yield audio
        if pairs := request.runtime_config:
            self._report(other_keys(pairs, "runtime_config", "force_eou"))
            value = {each.key: each.value for each in pairs}.get("force_eou", "false").lower()
            if value == "true":
                yield Finalize()
            elif value != "false":
                self._report(["runtime_config[force_eou]"])
        if frame is None:
            yield End()

    def encode(self, event: Report) -> Iterator[Reply | Close]:
        match event:
            case Ready():
                self._opened(event)
            case Partial() | EagerFinal():
                self._showing.add(event.channel)
                text = self._spacing.spaced(self._written(event.text))
                stability = float(isinstance(event, EagerFinal))
                yield self._result(
                    event.channel, event.end, {"transcript": text}, stability=stability
                )
            case Final() if event.text or event.channel in self._showing:
                self._showing.discard(event.channel)
                self._has_answered |= event.reason == "finalize"
                yield self._result(
                    event.channel, event.end, self._alternative(event), is_final=True
                )
            case Finalized():
                if not self._has_answered:  # its caller may be waiting for a final
                    yield self._result(0, None, {}, is_final=True)
                self._has_answered = False
            case Done():
                yield Close()
            case TritoneError():
                yield event

    def _result(
        self, channel: int, end: float | None, alternative: dict[str, Any], **fields: object
    ) -> Message:
        self._processed = max(self._processed, end or 0)
        fields |= {"channel_tag": channel + 1, "audio_processed": self._processed}
        results = [{"alternatives": [alternative], **fields}]
        return make("StreamingResponse", results=results, id=self._id)
