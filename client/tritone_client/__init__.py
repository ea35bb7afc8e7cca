"""The Python client of Tritone, the speech-recognition server.

>>> from tritone_client import Client
>>> print(Client("http://127.0.0.1:6006").transcribe("talk.mp3").text)
"""

from tritone_client._blocking import Client, Stream
from tritone_client._client import AsyncClient
from tritone_client._jobs import AsyncJobs, Job, Jobs
from tritone_client._microphone import Microphone
from tritone_client._stream import AsyncStream
from tritone_client._transcript import Transcript
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import (
    Done,
    EagerFinal,
    Event,
    Final,
    Finalized,
    Partial,
    Ready,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    Token,
    Word,
)
from tritone_common.transcript.subtitles import to_srt, to_text, to_vtt

__all__ = [
    "AsyncClient",
    "AsyncJobs",
    "AsyncStream",
    "Client",
    "Done",
    "EagerFinal",
    "Event",
    "Final",
    "Finalized",
    "Job",
    "Jobs",
    "Microphone",
    "Partial",
    "Ready",
    "Resumed",
    "SpeechStarted",
    "SpeechStopped",
    "Stream",
    "Token",
    "Transcript",
    "TritoneError",
    "Word",
    "to_srt",
    "to_text",
    "to_vtt",
]
