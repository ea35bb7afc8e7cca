"""A session's last stage: each channel's post-processing, with the other events kept in order."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from tritone_common.audio import Samples
from tritone_common.errors import invalid_argument
from tritone_common.events import Finalized
from tritone_common.node_protocol import NodeEagerFinal, NodeFinal, NodePartial, OtherEvent, Window
from tritone_common.options import RECORDING, Options
from tritone_common.postprocessing import Postprocessor
from tritone_common.session.interface import Nodes, Progress, Report


class LastStage:
    def __init__(
        self, options: Options, emit: Callable[[Report, float | None], Awaitable[None]]
    ) -> None:
        self._options, self._emit = options, emit
        self._known: list[list[Window]] = []
        self._channels = defaultdict[int, Postprocessor](
            lambda: Postprocessor(options, self._known)
        )
        # Labelling runs on a thread, and the pump and the second pass both bring events.
        self._turn = asyncio.Lock()

    async def learn_voices(self, clips: Sequence[Samples], nodes: Nodes) -> None:
        asking = msgspec.structs.replace(
            RECORDING, language=self._options.language, speakers=True, postprocess=False
        )
        for number, clip in enumerate(clips, 1):
            finals = await nodes.recognize(clip, asking, live=False)
            self._known.append([window for final in finals for window in final.windows or ()])
            if not self._known[-1]:
                raise invalid_argument(f"no words were heard in the clip of known speaker {number}")

    async def put(self, event: Report, due: float | None) -> None:
        async with self._turn:
            match event:
                case NodePartial():
                    if partial := self._channels[event.channel].partial(event):
                        await self._emit(partial, due)
                case NodeEagerFinal():
                    if eager := self._channels[event.channel].eager(event):
                        await self._emit(eager, due)
                case NodeFinal():
                    (channel := self._channels[event.channel]).hold(event)
                    if channel.is_due:
                        await self._release(channel, due)
                case Progress() if self._channels[event.channel].is_holding:
                    pass  # it would say that the finals before it have been given
                case OtherEvent() if self._options.redact:
                    pass  # it might hold text
                case _:
                    if isinstance(event, Finalized):
                        await self.flush()
                    await self._emit(event, due)

    async def flush(self) -> None:
        for channel in list(self._channels.values()):
            await self._release(channel, None)

    async def _release(self, channel: Postprocessor, due: float | None) -> None:
        is_slow = self._options.labels_speakers and self._options.recording
        for final in await asyncio.to_thread(channel.release) if is_slow else channel.release():
            await self._emit(final, due)
