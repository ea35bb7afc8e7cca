"""Streams at real-time pace, and the search for the most that a server holds."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tritone.bench.clips import Clip
from tritone.bench.files import Transcript, score
from tritone.bench.latency import Delays, Heard, Playable, Script, Spread, write_scripts
from tritone.bench.scoring import ErrorRate
from tritone.bench.target import Call, Target, TritoneCall
from tritone_common.process.tasks import together
from tritone_common.protocol.errors import TritoneError

_RAMP_SECONDS = 2.0  # over which the streams start
_REST_SECONDS = 5.0  # for a server to get over a load that it did not hold


@dataclass(frozen=True)
class Load:
    seconds: float = 30.0  # of each stream
    pause: float = 1.1  # after each recording; longer than the server's endpoint wait
    packet: float = 0.02
    patience: float = 15.0  # after its last audio, a stream that is not done has failed
    finalize_after: float | None = None  # the speech, as an agent's own detector would


@dataclass(frozen=True)
class Bounds:
    final_p95: float = 1.5
    partial_interval_p50: float = 2.0


@dataclass
class Caller:
    script: Playable
    heard: list[Heard] = field(default_factory=list)
    onsets: list[float] = field(default_factory=list)
    failure: str | None = None
    behind: float = 0.0  # the latest that a packet left


@dataclass(frozen=True)
class Trial:
    streams: int
    callers: Sequence[Caller]
    first_partial: Spread
    partial_interval: Spread
    final: Spread
    unanswered: int  # recordings with no final for their end
    error_rates: Mapping[str, ErrorRate]
    onset: Spread
    cut_off: int  # recordings that the server ended too early
    speech_per_partial: float  # seconds

    @classmethod
    def of(cls, callers: Sequence[Caller], streams: int) -> "Trial":
        delays, transcripts = Delays(), []
        for caller in callers:
            caller.script.measure(delays, caller.heard, caller.onsets)
            if caller.script.said.text:
                results = sorted((each for _, each in caller.heard), key=lambda r: r.start or 0)
                transcripts.append(Transcript.of(caller.script.said, results))
        return cls(
            streams,
            callers,
            Spread.of(delays.first_partial),
            Spread.of(delays.partial_interval),
            Spread.of(delays.final),
            delays.final.count(math.inf),
            score(transcripts),
            Spread.of(delays.onset),
            delays.cut_off,
            delays.speech_seconds / delays.partials if delays.partials else math.inf,
        )

    @property
    def failures(self) -> Counter[str]:
        return Counter(caller.failure for caller in self.callers if caller.failure)

    @property
    def behind(self) -> float:
        return max(caller.behind for caller in self.callers)

    def holds(self, bounds: Bounds) -> bool:
        return (
            not self.failures
            and self.final.p95 <= bounds.final_p95
            and self.partial_interval.p50 <= bounds.partial_interval_p50
        )


async def run_trial(target: Target, clips: Sequence[Clip], streams: int, load: Load) -> Trial:
    languages = list(dict.fromkeys(clip.utterance.language for clip in clips))
    callers: list[Caller] = []
    for index, language in enumerate(languages):  # a stream keeps to one
        own = [clip for clip in clips if clip.utterance.language == language]
        share = len(range(index, streams, len(languages)))
        callers += map(Caller, write_scripts(own, share, load.seconds, load.pause))
    step = _RAMP_SECONDS / streams
    await together(*(play(target, each, load, n * step) for n, each in enumerate(callers)))
    return Trial.of(callers, streams)


async def find_capacity(
    holds: Callable[[int], Awaitable[bool]],
    first: int,
    most: int,
    rest: float = _REST_SECONDS,
) -> int:
    """Double from `first`, then bisect to within 5%. The answer was seen to hold, or is 0."""
    held, failed, streams = 0, None, min(first, most)
    while True:
        if await holds(streams):
            held = streams
        else:
            failed = streams
        if held == most or (failed and failed - held <= max(1, held // 20)):
            return held
        if failed == streams:
            await asyncio.sleep(rest)
        streams = (held + failed) // 2 if failed else min(2 * held, most)


async def play(target: Target, caller: Caller, load: Load, delay: float = 0.0) -> None:
    script = caller.script

    async def speak(call: Call, began: float) -> None:
        sent, after = 0, load.finalize_after
        turns = script.turns() if isinstance(script, Script) else []
        cuts = [] if after is None else [end + after for _, end in turns]
        for packet in script.packets(load.packet):
            # A packet leaves once its last sample has been spoken, however late the one before.
            sent += len(packet)
            due = began + sent / script.bytes_per_second
            await asyncio.sleep(due - time.monotonic())
            caller.behind = max(caller.behind, time.monotonic() - due)
            await call.send(packet)
            if cuts and sent / script.bytes_per_second >= cuts[0] and isinstance(call, TritoneCall):
                del cuts[0]
                await call.finalize()
        await call.end()

    async def listen(call: Call, began: float) -> None:
        if isinstance(call, TritoneCall):
            call.on_onset = lambda: caller.onsets.append(time.monotonic() - began)
        async for result in call.results():
            caller.heard.append((time.monotonic() - began, result))

    await asyncio.sleep(delay)
    try:
        async with (
            asyncio.timeout(script.seconds + load.patience),
            target.call(script.said.language, live=True) as call,
        ):
            began = time.monotonic()
            await together(speak(call, began), listen(call, began))
    except TritoneError as error:
        caller.failure = str(error)
    except TimeoutError:
        caller.failure = f"not done {load.patience:g} s after its last audio"
