"""Tritone's own options for a job, which are the query of a POST to `/v1/jobs`."""

from collections.abc import Iterator

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.options import AUDIO_OPTIONS, take_audio_format
from tritone_gateway.dialects.calls import OPTIONS, Call, check_tag
from tritone_gateway.dialects.interface import FileDialect, Handshake, Report
from tritone_gateway.dialects.settings import recording, unknown_names

_LIVE_ONLY = ("partials", "speech_events", "eager_ms", "idle_ms")
_KNOWN = [name for name in (*AUDIO_OPTIONS, *OPTIONS) if name not in _LIVE_ONLY]


class NativeRecording(FileDialect):
    name = "job"
    media_type = "application/json"

    def __init__(self, caller: Handshake) -> None:
        # A misspelt `redact` must not cost a thousand files their masks.
        if unknown := unknown_names(caller.fields, (*_KNOWN, *_LIVE_ONLY)):
            raise invalid_argument(f"unknown option {unknown[0]!r}")
        self.unsupported = unknown_names(caller.fields, _KNOWN)
        given = dict(caller.fields)
        for name in ("redact", "hotwords", "replace"):  # a list may repeat its name
            given[name] = ",".join(caller.fields.getlist(name))
        options = {"encoding": "auto"} | Call().read(given, _KNOWN)
        tag = check_tag(options.pop("tag", None))
        self.start = recording(take_audio_format(options), options, caller.file_name, tag=tag)

    def encode(self, event: Report) -> Iterator[str]:
        """A job keeps the native events of any dialect, so there is nothing to add."""
        return iter(())
