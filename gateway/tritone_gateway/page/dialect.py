"""The page's own stream: that of `/v1/stream`, with a sign of life.

A browser does not show a page the WebSocket's pings, so it could not tell a quiet speaker from a
dead connection. Nor could it show progress while a file's finals wait for their speakers.
"""

import json
from collections.abc import Iterator

from tritone_common.audio import AudioError
from tritone_common.protocol.events import to_wire
from tritone_gateway.dialects.interface import Reply, Report, SocketEndpoint
from tritone_gateway.dialects.native.stream import NativeDialect


class PageDialect(NativeDialect):
    heartbeat_seconds = 1.0

    def heartbeat(self, seconds_heard: float) -> Iterator[str]:
        yield json.dumps({"type": "heard", "duration": seconds_heard})

    def encode(self, event: Report) -> Iterator[Reply]:
        if isinstance(event, AudioError) and not event.retryable:  # no other setting would help
            yield json.dumps(to_wire(event) | {"code": "bad_audio"})
        else:
            yield from super().encode(event)


ENDPOINT = SocketEndpoint("/page/stream", lambda handshake: PageDialect())
