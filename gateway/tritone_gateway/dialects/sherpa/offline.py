"""sherpa's non-streaming protocol: a header and an utterance in, one reply out, again and again."""

import json
import struct
from collections.abc import Iterator

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Done, Final
from tritone_common.session.interface import Start
from tritone_gateway.dialects.interface import Close, Command, Dialect, End, Reply, Report
from tritone_gateway.dialects.settings import recording
from tritone_gateway.dialects.text import Transcript
from tritone_gateway.settings import SherpaPreferences

ONNX_HEADER = struct.Struct("<ii")  # the sample rate, then the audio's length in bytes
K2_HEADER = struct.Struct("<i")  # the length alone


class SherpaOffline(Dialect):
    name = "sherpa-offline"

    def __init__(self, header: struct.Struct, preferences: SherpaPreferences) -> None:
        self._header = header
        self._preferences = preferences
        usual = "json" if header is ONNX_HEADER else "text"
        self._as_json = (usual if preferences.reply == "auto" else preferences.reply) == "json"
        self._missing = 0  # bytes of the open utterance
        self._transcript = Transcript()

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        if isinstance(frame, str):
            if frame != "Done":
                raise invalid_argument('the only text message is "Done"')
            if self._missing:
                raise invalid_argument(
                    f"the utterance is truncated: {self._missing} bytes are missing"
                )
            yield Close()
            return
        opens = not self._missing
        if opens:
            audio, self._missing = self._read_header(frame)
            frame = frame[self._header.size :]
        if len(frame) > self._missing:
            raise invalid_argument("there is more audio than the header promised")
        if opens:
            yield self._start(audio)
        self._missing -= len(frame)
        yield frame
        if not self._missing:
            yield End()

    def encode(self, event: Report) -> Iterator[Reply]:
        if isinstance(event, Final):
            self._transcript.add(event)
        elif isinstance(event, Done):
            transcript, self._transcript = self._transcript, Transcript()
            yield _to_json(transcript) if self._as_json else transcript.text or "<EMPTY>"

    def _read_header(self, frame: bytes) -> tuple[AudioFormat, int]:
        if len(frame) < self._header.size:
            raise invalid_argument(
                f"an utterance must begin with its whole {self._header.size}-byte header"
            )
        *_, rate, length = self._preferences.sample_rate, *self._header.unpack_from(frame)
        if length < 0 or length % 4:
            raise invalid_argument(f"{length} bytes is not a whole number of float32 samples")
        return AudioFormat("f32le", rate), length

    def _start(self, audio: AudioFormat) -> Start:
        return recording(audio, {"language": self._preferences.language, "tokens": self._as_json})


def _to_json(transcript: Transcript) -> str:
    tokens = [token for final in transcript.finals for token in final.tokens or ()]
    tagged = next((final for final in transcript.finals if final.tags), None)
    tags = {"lang": tagged.language, **(tagged.tags or {})} if tagged else {}
    result = {
        **{
            key: f"<|{tags[key]}|>" if tags.get(key) else "" for key in ("lang", "emotion", "event")
        },
        "text": transcript.text,
        "timestamps": [round(token.start, 2) for token in tokens if token.start is not None],
        "durations": [],
        "tokens": [token.piece for token in tokens],
        "ys_log_probs": [token.logprob for token in tokens if token.logprob is not None],
        "words": [],
    }
    return json.dumps(result, ensure_ascii=False)
