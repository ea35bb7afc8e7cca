"""What the routes are given: streams to open, and the rules on who may open them."""

import asyncio
import contextlib
import re
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterator,
    Sequence,
)
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
from more_itertools import roundrobin

from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Ready
from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Nodes, Report, Start, now
from tritone_gateway import logs, metrics
from tritone_gateway.admission.access import check_access, check_host, check_keys
from tritone_gateway.admission.keys import Key, Keys
from tritone_gateway.callbacks.outbox import Outbox
from tritone_gateway.callbacks.sender import Sender
from tritone_gateway.cluster.choice import ModelChoice
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.cluster.failover import ClusterNodes
from tritone_gateway.cluster.stream import Stream
from tritone_gateway.dialects.interface import Callback, Handshake
from tritone_gateway.settings import Settings, StartError

if TYPE_CHECKING:
    from tritone_gateway.jobs.jobs import Jobs

AFTER_GRACE_S = 35.0  # how long a drain waits for its callbacks after its grace period
_LAST_FINALS_S = 15.0  # of those, for the last finals
_HAND_OVER_S = 10.0  # of those, for a redacted stream to leave a number

_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1""")  # may be what a caller sent


class Service:
    """Holds the open streams, so that it can count them and drain them."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        counter: SharedCounter | None = None,
        keys: Sequence[Key] | None = None,
    ) -> None:
        self.settings = settings
        self.counter = counter or SharedCounter()
        self.keys = Keys(settings, self.counter, keys)
        self.callbacks = Sender(settings)
        self._cluster = cluster
        self._streams: set[Stream] = set()
        self._draining = False
        self.jobs: Jobs | None = None
        if settings.jobs_dir:
            from tritone_gateway.jobs import jobs  # its libraries take time and memory

            self.jobs = jobs.Jobs(settings, cluster, self.keys, self.callbacks, self.transcribe)
        elif settings.jobs_database:
            raise StartError("--jobs-database needs --jobs-dir")
        metrics.OPEN_STREAMS.set_function(lambda: len(self._streams))
        metrics.BACKLOG.set_function(lambda: sum(each.pump.live_backlog for each in self._streams))

    @property
    def ready(self) -> bool:
        return self._cluster.ready and not self._draining

    @property
    def open_streams(self) -> int:
        return len(self._streams)

    @property
    def models(self) -> list[ModelInfo]:
        """What the serving nodes run, their defaults first."""
        listed = roundrobin(*(node.info.models for node in self._cluster.serving))
        return list(dict.fromkeys(listed))

    @property
    def known_models(self) -> list[ModelInfo]:
        """Also those of the nodes that are down, which may come back."""
        return list(dict.fromkeys(self._cluster.known_models))

    def check_host(self, host: str) -> None:
        with _counting_refusals():
            check_host(host, self.settings)

    def check_access(self, caller: Handshake, key_may_follow: bool = False) -> str | None:
        """Every route that transcribes calls this first. It names the key, or raises."""
        with _counting_refusals():
            return check_access(caller, self.settings, self.keys, key_may_follow)

    def check_key(self, key: str | None) -> str:
        """For one that follows the handshake. It names the key, or raises."""
        with _counting_refusals():
            return check_keys([key] if key else [], self.keys)

    def check_room(self, key_name: str | None = None, recording: bool = False) -> None:
        """Raise the refusal that `open` would, for a route that can spare its caller an upload."""
        with _counting_refusals(key=key_name):
            self._check_not_draining()
            self.keys.check_room(key_name)
            self._cluster.admit(ModelChoice(), recording)

    def require_jobs(self) -> "Jobs":
        if not self.jobs:
            raise invalid_argument(
                "jobs, and a recording's callback, need a gateway with --jobs-dir"
            )
        return self.jobs

    def check_callback(self, url: str) -> None:
        with _counting_refusals():
            self.callbacks.allowed.check("callback", url)

    def open_callback(self, callback: Callback, key_name: str | None) -> Outbox:
        with _counting_refusals(key=key_name, tag=callback.tag):
            return self.callbacks.open(callback.url, callback.tag, key_name)

    @contextlib.contextmanager
    def waiting(self, key_name: str | None) -> Iterator[None]:
        """A caller without a stream holds memory or disk, so it counts against its key as one."""
        with _counting_refusals(key=key_name):
            self.keys.take(key_name)
        try:
            yield
        finally:
            self.keys.give_back(key_name)

    @contextlib.asynccontextmanager
    async def open(
        self,
        start: Start,
        dialect: str,
        key_name: str | None = None,
        journal: Callable[[Nodes], Nodes] | None = None,
    ) -> AsyncIterator[tuple[Stream, Ready]]:
        """A job has a `journal`. It leaves its key's limit of streams to that key's callers."""
        start = replace(start, options=self._completed(start))
        nodes = ClusterNodes(self._cluster, start.options, self.keys, None if journal else key_name)
        stream = Stream(start, journal(nodes) if journal else nodes, nodes.stream_id, key_name)
        self._streams.add(stream)
        names = {"stream": stream.id, "key": key_name, "tag": start.tag}
        try:
            with _counting_refusals(**names, dialect=dialect):
                self._check_not_draining()
                ready = await stream.open()
            logs.info("stream opened", **names, dialect=dialect)
            if ready.unsupported:  # some protocols have no way to tell their caller
                logs.info("options not applied", stream=stream.id, options=ready.unsupported)
            try:
                yield stream, ready
            finally:
                metrics.STREAMS.labels(dialect, stream.outcome).inc()
                summary = {"outcome": stream.outcome, "audio_seconds": stream.duration}
                logs.info("stream closed", **names, **summary)
        finally:
            self._streams.discard(stream)
            stream.dispose()

    async def transcribe(
        self,
        start: Start,
        dialect: str,
        audio: AsyncIterable[bytes],
        key_name: str | None = None,
        journal: Callable[[Nodes], Nodes] | None = None,
    ) -> AsyncGenerator[Report, None]:
        """A stream's events, from Ready to Done. Use it within `contextlib.aclosing`."""
        async with self.open(start, dialect, key_name, journal) as (stream, ready):
            writer = asyncio.create_task(_write_all(stream, audio))
            try:
                async for event in stream.reports(ready):
                    yield event
            finally:
                writer.cancel()

    async def drain(self) -> None:
        """Refuse new streams, let the open ones run on a while, then give them their finals."""
        self._draining = True
        logs.info("draining", streams=len(self._streams), seconds=self.settings.drain_seconds)
        deadline = now() + self.settings.drain_seconds + AFTER_GRACE_S
        await self._until_no_streams(self.settings.drain_seconds)
        # A caller goes on in a new stream, which would show the rest of a number.
        began = now()
        while now() < began + _HAND_OVER_S and self._streams:
            for stream in self._streams:
                if stream.can_hand_over:
                    stream.stop(_shutting_down())
            await self._until_no_streams(0.05)
        for stream in self._streams:
            stream.stop(_shutting_down())
        await self._until_no_streams(began + _LAST_FINALS_S - now())
        for stream in self._streams:
            stream.fail(_shutting_down())
        await self._until_no_streams(1)
        await self.callbacks.drain(deadline)

    def _completed(self, start: Start) -> Options:
        names = [each.name for model in self._cluster.known_models for each in model.passes]
        return msgspec.structs.replace(
            start.options,
            language=start.options.language or self.settings.language,
            redact=tuple(dict.fromkeys([*start.options.redact, *self.settings.redact])),
            gateway_key=self.settings.gateway_key,
            model=start.model_if_served if start.model_if_served in names else start.options.model,
        )

    def _check_not_draining(self) -> None:
        if self._draining:
            raise _shutting_down()

    async def _until_no_streams(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._streams:
                    await asyncio.sleep(0.05)


async def _write_all(stream: Stream, audio: AsyncIterable[bytes]) -> None:
    try:
        async for data in audio:
            await stream.write(data)
    except TritoneError as error:
        stream.end(error)
    except Exception:
        logs.exception("audio cannot be read", stream=stream.id)
        stream.end(TritoneError("internal", "the audio could not be read to its end"))
    else:
        stream.end()


def _shutting_down() -> TritoneError:
    return TritoneError("shutting_down", "the server is shutting down; connect again")


@contextlib.contextmanager
def _counting_refusals(**fields: str | None) -> Iterator[None]:
    try:
        yield
    except TritoneError as error:
        metrics.REFUSALS.labels(error.code).inc()
        logs.info("refused", code=error.code, reason=_QUOTED.sub("...", error.message), **fields)
        raise
