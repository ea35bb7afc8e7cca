"""Deepgram's protocol for a recording: a POST to `/v1/listen`."""

import hashlib
import json
from collections.abc import Iterator

from tritone_common.protocol.events import Done, Final, Ready
from tritone_common.session.interface import Progress
from tritone_gateway.dialects.deepgram.passages import paragraphs, utterances
from tritone_gateway.dialects.deepgram.results import Call, Message, alternative, summary
from tritone_gateway.dialects.interface import FileDialect, Report
from tritone_gateway.dialects.settings import recording
from tritone_gateway.dialects.text import Transcript


class DeepgramRecording(FileDialect):
    name = "deepgram-file"
    media_type = "application/json"

    def __init__(self, call: Call, file_name: str = "") -> None:
        self._query = query = call.query
        # Progress shows the channels on which nobody speaks.
        self.start = recording(
            query.audio,
            query.options,
            file_name,
            progress=True,
            model_if_served=query.model,
            tag=query.tag,
        )
        self._call = call
        self._digest = hashlib.sha256()
        self._transcript = Transcript()
        self._channels = 1

    def see(self, data: bytes) -> None:
        self._digest.update(data)

    def encode(self, event: Report) -> Iterator[str]:
        match event:
            case Ready():
                self._call = self._call.opened(event)
            case Final() | Progress():
                self._channels = max(self._channels, event.channel + 1)
                if isinstance(event, Final):
                    self._transcript.add(event)
                    self._call = self._call.having_heard(event.language)
            case Done(duration):
                metadata = summary(self._call, duration, self._channels)
                results = {"channels": list(map(self._channel, range(self._channels)))}
                if (pause := self._query.utterance_pause) is not None:
                    results["utterances"] = utterances(
                        self._transcript.finals, pause, self._query.filters
                    )
                yield json.dumps(
                    {
                        "metadata": metadata | {"sha256": self._digest.hexdigest()},
                        "results": results,
                    }
                )

    def _channel(self, index: int) -> Message:
        finals = [final for final in self._transcript.finals if final.channel == index]
        language = next((final.language for final in finals if final.language), None)
        detected = {"detected_language": language} if language else {}
        best = alternative(finals, self._query.filters)
        if self._query.paragraphs:
            best["paragraphs"] = paragraphs(best["words"])
        return {"alternatives": [best], **detected}
