"""Tritone's own protocol."""

from tritone_gateway.dialects.interface import Endpoint, JobProtocol, SocketEndpoint, UploadEndpoint
from tritone_gateway.dialects.native.recording import NativeRecording
from tritone_gateway.dialects.native.stream import NativeDialect

_JOBS = JobProtocol("native", 202, dict, always=True)

ENDPOINTS: list[Endpoint] = [
    SocketEndpoint("/v1/stream", lambda handshake: NativeDialect(handshake.fields)),
    UploadEndpoint("/v1/jobs", NativeRecording, is_form=False, jobs=_JOBS),
]
