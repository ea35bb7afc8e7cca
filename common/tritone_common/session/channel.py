"""Carries out the requests of one channel's driver, and keeps its sequence from expiring."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from tritone_common.protocol.audio_format import NO_SAMPLES, Samples
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.options import Options
from tritone_common.session.driver import Said, SequenceDriver
from tritone_common.session.interface import Progress, SequenceLink, now

_KEEPALIVES = 3  # in the time after which a node drops a sequence

Say = Callable[[Said | Progress], Awaitable[None]]


class Channel:
    """One task calls it. That task may be kept waiting for any time, by `say` or elsewhere."""

    def __init__(self, driver: SequenceDriver, link: SequenceLink) -> None:
        self.driver, self._link = driver, link
        self.samples = 0  # that it has been given
        self._turn = asyncio.Lock()  # for the driver; never held while an event waits
        self._unsaid: deque[Said | Progress] = deque()
        self._failure: Exception | None = None  # of a keep-alive
        self._failures = 0  # since the node last had all the audio
        self._background = self._is_released = False
        self._asked = now()
        self._keeper: asyncio.Task[None] | None = None

    @property
    def is_owed(self) -> bool:
        """Whether `hear` has more to say, even without more audio."""
        return bool(self._unsaid or self._failure) or self.driver.poll_after is not None

    @property
    def can_skip(self) -> bool:
        is_busy = self.is_owed or self._turn.locked()
        return self.driver.can_skip and not (is_busy or self._link.is_stranded)

    async def open(self, say: Say) -> None:
        await self._ask()
        if not self._is_released:
            self._keeper = asyncio.create_task(self._keep_alive())
        await self._tell(say)

    async def hear(self, samples: Samples, closes: str | None, background: bool, say: Say) -> None:
        async with self._turn:
            self.driver.add(samples, closes, background)
        self.samples, self._background = self.samples + len(samples), background
        await self._drive(say)

    def skip(self, samples: int) -> Progress:
        """For a caller that has just seen `can_skip`."""
        self.samples += samples
        return self.driver.skip(samples)

    async def restart(self, options: Options, say: Say) -> None:
        async with self._turn:
            self.driver.restart(options)
        await self._drive(say)

    def release(self) -> Awaitable[None] | None:
        self._is_released = True
        if self._keeper:
            self._keeper.cancel()
            self._keeper = None  # its frame refers back to this, and so to its audio
        return self._link.release()

    async def _drive(self, say: Say) -> None:
        has_asked = True
        while has_asked:
            async with self._turn:
                has_asked = not self._failure and await self._ask()
            await self._tell(say)
        if self._failure:
            raise self._failure

    async def _tell(self, say: Say) -> None:
        while self._unsaid:
            await say(self._unsaid.popleft())

    async def _ask(self) -> bool:
        """Make the driver's next request, on another node if need be. False if it has none."""
        while request := self.driver.next_request():
            if request.wait:
                await asyncio.sleep(request.wait)
            self._asked = now()
            try:
                self._unsaid += self.driver.accept(await self._link.send(request))
                return True
            except TritoneError as error:
                self._failures += 1
                self._link.recover(error, self._failures)
                self.driver.restart()
        self._failures = 0
        return False

    async def _keep_alive(self) -> None:
        """It adds no audio, so the events that it leaves for `_tell` are few."""
        try:
            while interval := self.driver.node.expiry_seconds / _KEEPALIVES:
                await asyncio.sleep(self._asked + interval - now())
                async with self._turn:
                    if now() >= self._asked + interval:
                        self._asked = now()  # even if the sequence has ended, and needs none
                        self.driver.add(NO_SAMPLES, None, self._background)
                        while await self._ask():
                            pass
        except Exception as error:
            self._failure = error
