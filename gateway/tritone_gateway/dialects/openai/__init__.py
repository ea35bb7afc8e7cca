"""OpenAI's audio API."""

from tritone_gateway.dialects.interface import (
    Endpoint,
    JsonEndpoint,
    SocketEndpoint,
    UploadEndpoint,
)
from tritone_gateway.dialects.openai.models import model_list
from tritone_gateway.dialects.openai.realtime import Realtime
from tritone_gateway.dialects.openai.transcription import (
    OpenAiTranscription,
    error_body,
)

ENDPOINTS: list[Endpoint] = [
    UploadEndpoint(
        "/v1/audio/transcriptions",
        lambda handshake: OpenAiTranscription(handshake.fields, "transcribe", handshake.file_name),
        is_form=True,
        error_body=error_body,
    ),
    UploadEndpoint(
        "/v1/audio/translations",
        lambda handshake: OpenAiTranscription(handshake.fields, "translate", handshake.file_name),
        is_form=True,
        error_body=error_body,
    ),
    SocketEndpoint(
        "/v1/realtime",
        Realtime,
        ["realtime"],
        longest_text_frame=21 << 20,  # 15 MiB of audio in base64
        refuses_when_full=True,
        error_body=error_body,
    ),
    JsonEndpoint("/v1/models", lambda handshake: model_list(handshake.models), error_body),
]
