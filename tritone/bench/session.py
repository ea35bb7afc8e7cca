"""One run of `tritone bench`, with its progress on the terminal."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rich.console import Console
from rich.progress import Progress

from tritone.bench.calls import load_calls, run_calls
from tritone.bench.clips import BYTES_PER_SECOND, load_clips, sample_speech
from tritone.bench.errors import BenchError
from tritone.bench.files import transcribe_all
from tritone.bench.live import find_capacity, run_trial
from tritone.bench.manifest import Utterance
from tritone.bench.report import Report
from tritone.bench.target import Tritone
from tritone_common.protocol.errors import TritoneError

_ANSWER_SECONDS = 60
_PAUSE_BEYOND_ENDPOINT_SECONDS = 0.5
_WARM_UP_BYTES = 5 * BYTES_PER_SECOND


class Session:
    def __init__(self, target: Tritone, utterances: Sequence[Utterance], report: Report) -> None:
        self._target = target
        self._utterances = utterances
        self._report = report
        self._console = Console(stderr=True, highlight=False)

    async def warm_up(self) -> None:
        """Also learns the endpoint wait, and finds a wrong address, key or language early."""
        try:
            for language in dict.fromkeys(each.language for each in self._utterances):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    self._report.settings = await self._target.live_settings(language)
        except TritoneError as error:
            raise BenchError(error.message) from None
        except TimeoutError:
            raise BenchError(f"the server did not answer within {_ANSWER_SECONDS} s") from None
        pause = self._report.settings["endpoint_ms"] / 1000 + _PAUSE_BEYOND_ENDPOINT_SECONDS
        self._report.load = replace(self._report.load, pause=pause)
        [clip] = load_clips(self._utterances[:1])
        await transcribe_all(self._target, [replace(clip, audio=clip.audio[:_WARM_UP_BYTES])], 1)

    async def measure_files(self, connections: int) -> None:
        quiet = not self._console.is_terminal
        with Progress(console=self._console, transient=True, disable=quiet) as progress:
            bar = progress.add_task("Files", total=len(self._utterances))
            self._report.batch = await transcribe_all(
                self._target,
                load_clips(self._utterances),
                min(connections, len(self._utterances)),
                lambda: progress.advance(bar),
            )

    async def measure_live(self, counts: Sequence[int], most: int, as_calls: bool) -> None:
        """Try these numbers of streams, or else search up to `most`."""
        load = self._report.load
        if as_calls:
            run = partial(run_calls, self._target, load_calls(self._utterances, load.seconds))
        else:
            run = partial(run_trial, self._target, sample_speech(self._utterances))

        async def holds(streams: int) -> bool:
            self._console.print(
                f"Live {'calls' if as_calls else 'streams'}: {streams} ... ", end=""
            )
            trial = await run(streams, load)
            self._report.trials.append(trial)
            held = trial.holds(self._report.bounds)
            self._console.print("held" if held else "not held")
            return held

        for streams in sorted(set(counts)):
            await holds(streams)
        if not counts:
            await find_capacity(holds, 1, most)
