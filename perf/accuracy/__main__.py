"""A model's accuracy through the real server, on more than read sentences.

python -m perf.accuracy SPEECH [--only CHECK,...] [--every N] [--noises FOLDER] [SERVER FLAGS]

The checks are utterances, live, joined, mixed, digits, noise, calls, meetings, dictation and
pieces. Other flags, such as --model and --full-window, go to `tritone serve`.
"""

import argparse
import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from more_itertools import map_reduce

from perf.accuracy import checks, turns
from perf.accuracy.checks import Recording, Transcribe, Transcriber
from perf.peers import targets
from perf.support.processes import Server, tritone
from tritone.bench.target import Target
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le

LANGUAGES = {"en": "English", "zh": "Mandarin", "other": "German and Spanish"}
JOINED_CLIPS = 300


@dataclass(frozen=True)
class Run:
    server: Server
    speech: Path
    every: int
    seed: int
    noises: Path | None
    peer: str | None
    language: str | None

    @property
    def url(self) -> str:
        return self.server.said["url"]

    async def utterances(self, live: bool = False) -> AsyncIterator[str]:
        for folder, name in LANGUAGES.items():
            audio = checks.recordings(self.speech / folder)[:: self.every if folder == "en" else 1]
            with self.server.measured(memory=False) as usage:
                rate = await checks.errors(Transcriber(self.url, live=live), audio)
            cost = usage.cpu_seconds * SAMPLE_RATE / sum(len(each.samples) for each in audio)
            yield f"{name}: {rate}, at {cost:.3f} CPU s for an audio second"

    def live(self) -> AsyncIterator[str]:
        return self.utterances(live=True)

    async def joined(self, folders: tuple[str, ...] = ("en",)) -> AsyncIterator[str]:
        pools = [checks.recordings(self.speech / folder) for folder in folders]
        files = checks.draw_files(pools, JOINED_CLIPS // self.every, self.seed)
        lost = await checks.lost_clips(Transcriber(self.url), files, self.seed)
        yield f"{len(lost)} of {sum(map(len, files))} clips lost {lost}"

    def mixed(self) -> AsyncIterator[str]:
        return self.joined(("en", "en", "zh", "other"))

    async def digits(self) -> AsyncIterator[str]:
        for padding in ("bare", "silence", "noise"):
            audio = checks.on_a_line(checks.recordings(self.speech / "digits"), padding)
            told, untold = [
                await checks.right_digits(Transcriber(self.url, {"language": language}), audio)
                for language in ("en", None)
            ]
            yield f"{padding}: {told} of {len(audio)} right, and {untold} with no language given"
            if self.peer:
                with targets.faster_whisper(self.peer) as (_, peer):
                    theirs = await checks.right_digits(_Peer(peer), audio)
                yield f"{padding}, faster-whisper: {theirs} right"

    async def noise(self) -> AsyncIterator[str]:
        paths = [*(self.speech / "nonspeech").glob("*.flac"), *self.speech.glob("cases/*.ogg")]
        if self.noises:
            paths += (path for path in self.noises.rglob("*") if path.suffix in (".ogg", ".wav"))
        audio = [Recording(read_audio(path)) for path in sorted(paths)]
        invented = list(filter(None, await checks.texts(Transcriber(self.url), audio)))
        yield f"{len(invented)} of {len(audio)} clips gave text {invented}"

    async def calls(self) -> AsyncIterator[str]:
        folder = self.speech / "calls"
        sides = [side for call in turns.calls(folder) for side in call]
        for name, audio in {"by channel": sides, "mixed": turns.mixed(folder)}.items():
            # A side of a split recording ends its turns as a live one does.
            async for line in self._both_ways(audio, 600 if audio is sides else None):
                yield f"{name}, {line}"
        if self.peer:
            with targets.faster_whisper(self.peer, vad=True) as (_, peer):
                yield f"by channel, faster-whisper: {await self._at_offsets(_Peer(peer), sides)}"

    def meetings(self) -> AsyncIterator[str]:
        return self._both_ways(turns.mixed(self.speech / "meetings", "words.jsonl"), None)

    async def dictation(self) -> AsyncIterator[str]:
        streams = turns.dictated(self.speech / "digits")
        for name, live in {"live": True, "as a file": False}.items():
            transcribe = Transcriber(self.url, {"language": "en"}, live)
            counts: list[turns.Digits] = []
            for offset in turns.OFFSETS_MS:
                heard = await checks.texts(transcribe, turns.delayed(streams, offset))
                counts += map(turns.digits_heard, streams, heard)
            right, added = zip(*counts, strict=True)
            yield f"{name}: {right} of {len(streams[0].text.split())} right, {added} words added"

    async def pieces(self) -> AsyncIterator[str]:
        english = checks.recordings(self.speech / "en")[:: self.every]
        others = sorted(checks.recordings(self.speech / "other"), key=lambda each: each.language)
        for language, lines in map_reduce(
            turns.cut_into_turns([*english, *others]), lambda each: each.language
        ).items():
            transcribe = Transcriber(self.url, {"language": language}, live=True)
            yield f"{language}, live: {await self._at_offsets(transcribe, lines)}"

    async def _both_ways(
        self, audio: list[Recording], endpoint_ms: int | None
    ) -> AsyncIterator[str]:
        options = {"language": self.language, "endpoint_ms": endpoint_ms}
        for name, live in {"live": True, "as files": False}.items():
            with self.server.measured(memory=False) as usage:
                rates = await self._at_offsets(Transcriber(self.url, options, live), audio)
            seconds = len(turns.OFFSETS_MS) * sum(len(each.samples) for each in audio) / SAMPLE_RATE
            yield f"{name}: {rates}, at {usage.cpu_seconds / seconds:.4f} CPU s for an audio second"

    async def _at_offsets(self, transcribe: Transcribe, audio: list[Recording]) -> str:
        rates = [
            turns.errors(audio, await checks.texts(transcribe, turns.delayed(audio, offset)))
            for offset in turns.OFFSETS_MS
        ]
        each = ", ".join(str(rate.errors) for rate in rates)
        return (
            f"WER {fmean(rate.percent for rate in rates):.1f}% ({each} in {rates[0].length} words)"
        )


@dataclass(frozen=True)
class _Peer:
    target: Target

    async def __call__(self, samples: Samples) -> str:
        async with self.target.call("en", live=False) as call:
            await call.send(to_s16le(samples))
            await call.end()
            return " ".join([result.text async for result in call.results()])


async def report(run: object, names: list[str]) -> None:
    for name in names:
        async for line in getattr(run, name)():
            print(f"{name}, {line}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("speech", type=Path)
    parser.add_argument(
        "--only",
        default="utterances,live,joined,mixed,digits,noise,calls,meetings,dictation,pieces",
    )
    parser.add_argument("--every", type=int, default=1, help="take a part of the English")
    parser.add_argument("--seed", type=int, default=0, help="for the joined files")
    parser.add_argument("--noises", type=Path, help="more .ogg and .wav files without speech")
    parser.add_argument(
        "--peer", metavar="MODEL", help="give faster-whisper the digits and the calls too"
    )
    parser.add_argument("--language", help="of calls and meetings; by default it is detected")
    parser.add_argument("--python", type=Path, help="of another release, to measure its server")
    arguments, flags = parser.parse_known_args()
    names = vars(arguments).pop("only").split(",")
    python = vars(arguments).pop("python")
    # A slow model must be waited for, not refused as overloaded.
    with tritone("serve", "--max-delay=600", *flags, python=python) as server:
        asyncio.run(report(Run(server, **vars(arguments)), names))


if __name__ == "__main__":
    main()
