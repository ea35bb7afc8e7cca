"""OpenAI's audio API."""

from tritone_gateway.dialects.interface import Endpoint, JsonEndpoint, UploadEndpoint
from tritone_gateway.dialects.openai.models import model_list
from tritone_gateway.dialects.openai.transcription import (
    OpenAiTranscription,
    error_body,
)

ENDPOINTS: list[Endpoint] = [
    UploadEndpoint(
        "/v1/audio/transcriptions",
        lambda handshake: OpenAiTranscription(handshake.fields),
        is_form=True,
        error_body=error_body,
    ),
    JsonEndpoint("/v1/models", lambda handshake: model_list(handshake.models), error_body),
]
