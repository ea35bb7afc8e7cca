"""A session's last stage: the call's post-processing, with the other events kept in order."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from tritone_common.audio import Samples
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Finalized
from tritone_common.protocol.node_protocol import (
    NodeEagerFinal,
    NodeFinal,
    NodePartial,
    Window,
)
from tritone_common.protocol.options import RECORDING, Options
from tritone_common.session.interface import Cut, Nodes, Progress, Report
from tritone_common.transcript.postprocessing import Postprocessor

_UNHEARD_SECONDS = 0.2  # that a voice detector may be behind on a quiet channel


class PostProcessing:
    def __init__(
        self,
        postprocessor: Postprocessor,
        options: Options,
        lead_in_seconds: float,
        channels: Callable[[], int],
        emit: Callable[[Report, float | None], Awaitable[None]],
    ) -> None:
        """A segment's words may begin `lead_in_seconds` before its speech."""
        self._postprocessor, self._redactor = postprocessor, postprocessor.redactor
        self._lead_in_seconds, self._channels, self._emit = lead_in_seconds, channels, emit
        self._is_slow = options.labels_speakers and options.recording
        # Labelling runs on a thread, and the pump and the second pass both bring events.
        self._turn = asyncio.Lock()

    def can_hand_over(self, seconds: float) -> bool:
        """`seconds` is the audio so far."""
        heard = seconds - self._lead_in_seconds - _UNHEARD_SECONDS
        return not self._redactor or self._redactor.can_hand_over(heard)

    def configure(self, options: Options) -> None:
        if self._redactor:
            self._redactor.favour(options)

    async def put(self, event: Report, due: float | None) -> None:
        stage = self._postprocessor
        async with self._turn:
            if self._redactor:
                self._redactor.channels = self._channels()
            shown: Report | None = None
            match event:
                case NodePartial():
                    shown = stage.partial(event)
                case NodeEagerFinal():
                    shown = stage.eager(event)
                case NodeFinal():
                    stage.hold(event)
                case Progress(channel, settled):
                    stage.advance(channel, settled - self._lead_in_seconds)
                    shown = event
                case Cut():
                    stage.cut()
                case _:
                    shown = event
            if isinstance(shown, Finalized):
                await self._release(stage.release, due)
            elif stage.is_due:
                await self._release(stage.release_due, due)
            # Progress would say that the finals before it have been given.
            if shown and not (isinstance(shown, Progress) and stage.is_holding(shown.channel)):
                await self._emit(shown, due)

    async def flush(self, is_complete: bool) -> None:
        self._postprocessor.cut(is_complete)
        await self._release(self._postprocessor.release, None)

    async def _release(self, release: Callable[[], list[NodeFinal]], due: float | None) -> None:
        for final in await asyncio.to_thread(release) if self._is_slow else release():
            await self._emit(final, due)


async def learn_voices(
    clips: Sequence[Samples], language: str | None, nodes: Nodes
) -> list[list[Window]]:
    asking = msgspec.structs.replace(RECORDING, language=language, speakers=True, postprocess=False)
    known = []
    for number, clip in enumerate(clips, 1):
        finals = await nodes.recognize(clip, asking, live=False)
        known.append([window for final in finals for window in final.windows or ()])
        if not known[-1]:
            raise invalid_argument(f"no words were heard in the clip of known speaker {number}")
    return known
