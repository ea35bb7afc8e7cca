"""A session as the gateway runs it: on the cluster, with its outcome and its latency recorded."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final, Partial, Ready
from tritone_common.session.interface import Nodes, Report, Start, now
from tritone_common.session.session import Session
from tritone_gateway import logs, metrics


class Stream(Session):
    def __init__(self, start: Start, nodes: Nodes, id: str, key_name: str | None) -> None:
        super().__init__(start, nodes, id)
        self._key_name = key_name
        self.outcome = "dropped"  # or "done", or an error's code
        self.pump.on_audio = self._count_audio
        self.flush: Callable[[], Awaitable[None]] | None = None  # writes what its writer holds back
        self._stopping: asyncio.Task[None] | None = None

    def stop(self, error: TritoneError) -> None:
        """End it, for anyone but its writer."""

        async def flush_and_end() -> None:
            if self.flush:
                await self.flush()
            self.end(error)

        self._stopping = self._stopping or asyncio.create_task(flush_and_end())

    async def reports(self, ready: Ready) -> AsyncIterator[Report]:
        """From Ready to Done, unless a TritoneError is raised."""
        yield ready
        try:
            async for event, due in self.events():
                if isinstance(event, Done):
                    self.outcome = "done"
                elif due is not None and isinstance(event, Partial | Final):
                    self._count_latency(event, now() - due)
                yield event
        except TritoneError as error:
            self.outcome = error.code
            raise
        except Exception:
            logs.exception("stream failed", stream=self.id)
            self.outcome = "internal"
            raise TritoneError("internal", f"stream {self.id} failed in the gateway") from None

    def dispose(self) -> None:
        """Close it for good. Its parts refer back to it, and would keep their audio for long."""

        def let_go(_: object) -> None:
            del self.pump, self._second_pass
            self._work = self._onsets = None

        self.close()
        self.flush = None
        if self._stopping:
            self._stopping.cancel()
        if self._work:
            self._work.add_done_callback(let_go)

    def _count_latency(self, event: Partial | Final, seconds: float) -> None:
        node = self.node
        if isinstance(event, Final):
            metrics.FINAL_LATENCY.observe(seconds)
            metrics.MODEL_LATENCY.labels(node.final_model or node.model, "final").observe(seconds)
        else:
            metrics.PARTIAL_LATENCY.observe(seconds)
            metrics.MODEL_LATENCY.labels(node.model, "partial").observe(seconds)

    def _count_audio(self, seconds: float) -> None:
        metrics.AUDIO.inc(seconds)
        if self._key_name:
            metrics.KEY_AUDIO.labels(self._key_name).inc(seconds)
