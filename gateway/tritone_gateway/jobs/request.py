"""What a caller asked of a job, in the form that is stored, and the stream that this means."""

from dataclasses import replace
from typing import Literal

import msgspec
from msgspec import Struct

from tritone_common.protocol.options import Redaction
from tritone_common.session.interface import Start
from tritone_gateway.dialects.interface import Fields, FileDialect, Handshake, UploadEndpoint
from tritone_gateway.dialects.registry import JOB_ENDPOINTS
from tritone_gateway.recordings import MAX_UPLOAD_HOURS


class JobRequest(Struct, frozen=True, kw_only=True):
    """The options stay as the caller wrote them, since every later release reads those."""

    dialect: str
    query: list[tuple[str, str]]
    created: str
    file_name: str = ""
    url: str | None = None  # of the audio
    callback: str | None = None
    callback_method: Literal["POST", "PUT"] = "POST"
    keeps_audio: bool = False  # a redacted copy, if anything is masked
    # Those of the gateway that accepted it, since one with other flags may run it.
    redact: tuple[Redaction, ...] = ()
    language: str | None = None

    @property
    def endpoint(self) -> UploadEndpoint:
        return JOB_ENDPOINTS[self.dialect]

    def open(self, caller: Handshake) -> tuple[FileDialect, Start]:
        """`caller` gives the job's id and the models. Raises TritoneError for a bad option."""
        dialect = self.endpoint.open(
            replace(
                caller, fields=Fields(self.query), created=self.created, file_name=self.file_name
            )
        )
        asked = dialect.start.options
        options = msgspec.structs.replace(
            asked,
            language=asked.language or self.language,
            redact=tuple(dict.fromkeys([*asked.redact, *self.redact])),
        )
        return dialect, replace(
            dialect.start, options=options, longest_seconds=MAX_UPLOAD_HOURS * 3600
        )
