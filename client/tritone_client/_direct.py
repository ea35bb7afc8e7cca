"""Carries a stream straight to a node's `streaming_asr`, with no gateway between."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from tritone_common.audio import AudioFormat, Samples
from tritone_common.protocol.events import Event, Ready, from_wire
from tritone_common.protocol.node_protocol import NodeEvent, NodeFinal, for_clients
from tritone_common.protocol.options import Options, stream_options
from tritone_common.session.interface import Progress, Start
from tritone_common.session.session import Session
from tritone_common.session.single_node import SingleNodeLink
from tritone_common.session.triton import NodeSequence, Triton


class DirectLink:
    """The gateway's own session, on one node and so without failover or a second pass."""

    runs_second_pass = False

    def __init__(
        self, address: str, format: AudioFormat, options: dict[str, Any], timeout: float
    ) -> None:
        self._session = Session(Start(format, stream_options(options, format)), self)
        self.transport, self._timeout = Triton(address), timeout

    async def open(self) -> Ready:
        return await self._session.open()

    async def send(self, audio: bytes) -> None:
        await self._session.write(audio)

    async def finalize(self, id: str | int | None) -> None:
        await self._session.finalize(id)

    async def end(self) -> None:
        self._session.end()

    async def events(self) -> AsyncIterator[Event]:
        async for event, _ in self._session.events():
            public = from_wire(for_clients(event)) if isinstance(event, NodeEvent) else event
            if public and not isinstance(public, Progress):
                yield public

    async def close(self) -> None:
        await self._session.close()
        await self.transport.close()

    def link(self, waits: bool) -> SingleNodeLink:
        return SingleNodeLink(NodeSequence(self.transport, self._timeout))

    async def recognize(
        self, samples: Samples, options: Options, live: bool
    ) -> Sequence[NodeFinal]:
        return await self.transport.recognize(samples, options, live, self._timeout)
