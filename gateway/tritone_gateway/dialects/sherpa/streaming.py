"""sherpa's streaming protocol: bare float32 in, the open segment's text out."""

import json
from collections.abc import Iterator

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final, Partial
from tritone_gateway.dialects.interface import Close, Command, Dialect, End, Reply, Report
from tritone_gateway.dialects.settings import live
from tritone_gateway.settings import SherpaPreferences

_ENDPOINT_MS = 1_200  # as in sherpa's servers


class SherpaStreaming(Dialect):
    name = "sherpa-streaming"

    def __init__(self, preferences: SherpaPreferences) -> None:
        self._preferences = preferences
        self._started = False
        self._segment = 0  # sherpa counts only those that had text
        self._last: Final | None = None  # cut by the end of the audio; it waits to learn how

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        if not self._started:
            self._started = True
            options = {"language": self._preferences.language, "endpoint_ms": _ENDPOINT_MS}
            audio = AudioFormat("f32le", self._preferences.sample_rate)
            yield live(audio, options | {"tokens": True})
        if isinstance(frame, bytes):
            yield frame
        elif frame == "Done":
            yield End()

    def encode(self, event: Report) -> Iterator[Reply]:
        match event:
            case Final(reason="end"):
                self._last = event
            case Partial() | Final():
                yield self._result(event)
            case Done(duration):
                yield self._result(self._last or Final(0, 0, "", duration, duration), is_eof=True)
                if self._preferences.ending == "done":
                    yield "Done!"
                yield Close()
            case TritoneError() if self._last:
                yield self._result(self._last)

    def _result(self, event: Partial | Final, is_eof: bool = False) -> str:
        """The keys of sherpa-onnx's servers and of k2's together."""
        tokens = event.tokens or ()
        times = [token.start for token in tokens if token.start is not None]
        start = min([event.start or 0.0, *times])
        is_final, segment = isinstance(event, Final), self._segment
        self._segment += is_final and bool(event.text)
        result = {
            "text": event.text,
            "tokens": [token.piece for token in tokens],
            "timestamps": [round(time - start, 2) for time in times],
            "ys_probs": [token.logprob for token in tokens if token.logprob is not None],
            "lm_probs": [],
            "context_scores": [],
            "segment": segment,
            "words": [],
            "start_time": round(start, 2),
            "is_final": is_final,
            "is_eof": is_eof,
            "method": "greedy_search",
            "final": is_final if self._preferences.final == "segment" else is_eof,
        }
        return json.dumps(result, ensure_ascii=False)
