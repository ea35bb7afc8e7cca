"""Speaker labels and redaction through the real server, with Parakeet and trained CAM++.

python -m perf.accuracy.speakers SPEECH [--only CHECK,...] [--half N] [--seed N] [SERVER FLAGS]

The checks are calls, sides, labels, cost, peer, hour and cards.
"""

import argparse
import asyncio
import random
import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from perf.accuracy import checks, conversations
from perf.accuracy.__main__ import report
from perf.accuracy.conversations import Conversation
from perf.peers.sherpa_diarization import sherpa_diarizer
from perf.support.processes import Server, tritone
from perf.support.tools import campplus
from tritone.bench.rttm import Turn
from tritone.bench.speakers import SpeakerErrors, speaker_errors
from tritone.bench.target import labelled_words
from tritone_client import AsyncClient, Final, Partial
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio
from tritone_common.transcript.numerals import SMALL

_SIZES = [2, 3, 4, 5, 6] * 2 + [2, 2]
_CROSSED_CALLS = 12
_MODES: dict[str, dict[str, Any]] = {"files": {"recording": True}, "live": {"partials": False}}
_PEER_THRESHOLD = 0.65  # of four from 0.5 to 0.9, the best on a part of half 0
_CARDS, _CARD_DIGITS = 24, 16
_DIGIT = re.compile(rf"\d|\b(?:{'|'.join(SMALL[:10])})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Run:
    server: Server
    speech: Path
    half: int
    seed: int

    @cached_property
    def voices(self) -> list[Samples]:
        return conversations.voices(self.speech, self.half)

    @cached_property
    def sets(self) -> dict[str, list[Conversation]]:
        def assembled(sizes: Sequence[int], telephone: bool) -> list[Conversation]:
            return conversations.assembled(self.voices, sizes, telephone, self.seed + telephone)

        return {
            "meetings": conversations.meetings(self.speech, self.half),
            "assembled": assembled(_SIZES, False),
            "telephone": assembled(_SIZES, True),
            "one speaker": assembled([1] * 5, False) + assembled([1] * 5, True),
        }

    def calls(self) -> AsyncIterator[str]:
        calls = conversations.calls(self.speech)
        return self._labels({"mixed": [each.mixed for each in calls]})

    def sides(self) -> AsyncIterator[str]:
        """The calls' voices in other pairs, and each alone."""
        calls = conversations.calls(self.speech)
        alone = [call.side(channel) for call in calls for channel in (0, 1)]
        crossed = conversations.crossed(calls, _CROSSED_CALLS, self.seed)
        return self._labels({"crossed": crossed, "alone": alone})

    def labels(self) -> AsyncIterator[str]:
        return self._labels(self.sets)

    async def cost(self) -> AsyncIterator[str]:
        talks = self.sets["assembled"][:5]
        for speakers in (False, True, False, True):
            with self.server.measured(memory=False) as usage:
                for each in talks:
                    await self._events(each.samples, recording=True, speakers=speakers)
            yield f"speakers={speakers}: {usage.cpu_seconds / _seconds(talks):.4f} CPU s for each s"

    async def peer(self) -> AsyncIterator[str]:
        """It gives turns and no words, so it has only a DER."""
        diarize = sherpa_diarizer(campplus(), _PEER_THRESHOLD)
        for name in ("meetings", "assembled", "telephone"):
            talks, began = self.sets[name], time.process_time()
            turns = [diarize(each.samples) for each in talks]
            cost = (time.process_time() - began) / _seconds(talks)
            errors = (speaker_errors(e.turns, own) for e, own in zip(talks, turns, strict=True))
            der = sum(errors, SpeakerErrors()).der_percent
            yield f"{name}: DER {der:.1f}%, at {cost:.3f} CPU s for each s"

    async def hour(self) -> AsyncIterator[str]:
        """The four longest voices, which have to repeat themselves, but never at the same cuts."""
        longest = [np.tile(each, 20) for each in sorted(self.voices, key=len)[-4:]]
        talk = conversations.take_turns(longest, 1_000, random.Random(self.seed))
        for mode, options in _MODES.items():
            words = await self._words(talk, **options)
            ends = [each for each in words if not 300 < each.start < _seconds([talk]) - 300]
            yield f"{_seconds([talk]):.0f} s, {mode}: {_score([talk], [words])}"
            wrong = speaker_errors(talk.turns, ends).word_percent
            yield f"its first and last five minutes: {wrong:.1f}%"

    async def cards(self) -> AsyncIterator[str]:
        chance = random.Random(self.seed)
        digits = checks.recordings(self.speech / "digits")
        before = read_audio(self.speech / "cases/call.wav")[: 10 * SAMPLE_RATE]  # an amount, a date
        most = kept = 0
        for number in range(_CARDS):
            parts = [before]
            for place in range(1, _CARD_DIGITS + 1):
                pause = (
                    chance.uniform(0.7, 3)
                    if place % 4 == 0 or number % 2
                    else chance.uniform(0.1, 0.4)
                )
                parts += [
                    chance.choice(digits).samples,
                    np.zeros(int(pause * SAMPLE_RATE), np.float32),
                ]
            events = await self._events(np.concatenate(parts), redact=["pci"], **_MODES["live"])
            early = " ".join(
                each.text for each in events if isinstance(each, Final) and each.start < 10
            )
            late = " ".join(
                each.text for each in events if isinstance(each, Final) and each.start >= 10
            )
            most = max(most, len(_DIGIT.findall(late)))
            kept += "[" not in early
            yield f"{late}"
        yield f"at most {most} digits of a card shown; {kept} of {_CARDS} kept the amount and date"

    async def _labels(self, sets: dict[str, list[Conversation]]) -> AsyncIterator[str]:
        for name, talks in sets.items():
            for mode, options in _MODES.items():
                heard = await asyncio.gather(*(self._words(each, **options) for each in talks))
                yield f"{name}, {mode}: {_score(talks, heard)}"

    async def _events(self, samples: Samples, **options: Any) -> list[Partial | Final]:
        async with AsyncClient(self.server.said["url"], timeout=900).stream(
            samples, **options
        ) as stream:
            return [event async for event in stream if isinstance(event, Partial | Final)]

    async def _words(self, talk: Conversation, **options: Any) -> list[Turn]:
        events = await self._events(talk.samples, speakers=True, **options)
        return [word for each in events if isinstance(each, Final) for word in labelled_words(each)]


def _seconds(talks: Sequence[Conversation]) -> float:
    return sum(len(each.samples) for each in talks) / SAMPLE_RATE


def _score(talks: Sequence[Conversation], heard: Sequence[Sequence[Turn]]) -> str:
    pairs = [(talk.turns, words) for talk, words in zip(talks, heard, strict=True)]
    each = [speaker_errors(*pair) for pair in pairs]
    errors, worst = sum(each, SpeakerErrors()), max(one.word_percent for one in each)
    counts = (
        "/".join(str(len({turn.speaker for turn in side})) for side in pair[::-1]) for pair in pairs
    )
    return f"{errors}; {worst:.1f}% in the worst; speakers found/present {' '.join(counts)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--only", default="calls,sides,labels,cost,peer,hour,cards")
    parser.add_argument("--half", type=int, choices=[0, 1], default=1, help="0 was tuned on")
    parser.add_argument("--seed", type=int, default=0)
    arguments, flags = parser.parse_known_args()
    names = vars(arguments).pop("only").split(",")
    models = ["--model=nvidia/parakeet-tdt-0.6b-v3", f"--speaker-model={campplus()}"]
    with tritone("serve", "--max-delay=600", *models, *flags) as server:
        asyncio.run(report(Run(server, **vars(arguments)), names))


if __name__ == "__main__":
    main()
