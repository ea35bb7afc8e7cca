"""Parakeet's trained weights, beside Whisper. They are 2.5 GB, so this is opt-in."""

import asyncio
import os
import re
import signal

import numpy as np
import pytest

from perf.accuracy import checks
from perf.accuracy.checks import Transcriber
from tests.e2e.calls import call, finals_of, metric, until
from tests.support.audio import CLIP, CLIP_TEXT, RATE, plain, read
from tests.support.servers import TINY, Gateway, Serve
from tritone_client import Client

pytestmark = pytest.mark.skipif(
    not os.environ.get("TRITONE_TEST_PARAKEET"), reason="set TRITONE_TEST_PARAKEET=1: 2.5 GB"
)


@pytest.fixture(scope="module")
def both():
    models = ["--model=nvidia/parakeet-tdt-0.6b-v3", f"--extra-model=whisper={TINY}"]
    with Serve(*models, "--max-delay=600") as running:
        yield running


def test_it_reads_the_clip_and_tells_its_language(both):
    transcript = Client(both.url).transcribe(CLIP)
    assert plain(re.sub("H[au]llo", "Hello", transcript.text)) == plain(CLIP_TEXT)
    assert {final.language for final in transcript.finals} == {"en"}


@pytest.mark.parametrize("live", [False, True])
async def test_the_error_rate_stays_within_bounds(both, speech, live):
    sample = checks.recordings(speech / "en")[::12]
    assert (await checks.errors(Transcriber(both.url, live=live), sample)).percent < 5


async def test_no_clip_is_lost_and_no_noise_gives_text(both, speech):
    pools = [checks.recordings(speech / folder) for folder in ("en", "other")]
    files = checks.draw_files(pools, 20, seed=1)
    assert await checks.lost_clips(Transcriber(both.url), files, seed=1) == []
    noises = sorted(speech.glob("cases/*.ogg"))
    assert {Client(both.url).transcribe(path).text for path in noises} == {""}


def test_a_sentence_gets_no_word_after_its_last(both, speech):
    """These end in "said", "but", "and" or "the" if the silence before them is cut off."""
    clips = checks.recordings(speech / "en")
    for clip in (clips[index] for index in (5, 73, 84, 111)):
        heard = Client(both.url).transcribe(clip.samples).text
        assert plain(heard)[-1] == plain(clip.text)[-1]


def test_a_quiet_word_comes_through(both):
    hello = read()[: int(0.95 * RATE)] / 30
    assert plain(Client(both.url).transcribe(hello).text) == ["hello"]


async def test_english_and_mandarin_callers_keep_their_finals_through_a_killed_node(both, speech):
    def turns(language):
        clips = checks.recordings(speech / language)[:3]
        return [np.pad(each.samples, (0, RATE)) for each in clips]

    audio = {language: turns(language) for language in ("en", "zh")}
    alone = [await finals_of(both, np.concatenate(audio[each]), language=each) for each in audio]

    async def speak(gateway, language, begun, killed):
        first, second, third = audio[language]
        async with call(gateway, idle_ms=0, language=language) as caller:
            await caller.say(np.append(first, second[:RATE]), 0.1, speed=2)
            await caller.next("final")
            await begun.wait()
            await killed.wait()
            await caller.say(np.append(second[RATE:], third))
            return caller.events[0]["settings"]["model"], await caller.end()

    with Gateway(f"--triton={both.grpc}") as gateway:
        await until(lambda: metric(gateway, "tritone_node_ready"))
        begun, killed = asyncio.Barrier(len(audio) + 1), asyncio.Event()
        callers = asyncio.gather(*(speak(gateway, each, begun, killed) for each in audio))
        await asyncio.wait_for(begun.wait(), 90)
        for process in both.tree[1:]:  # its supervisor starts it again
            process.send_signal(signal.SIGKILL)
        killed.set()
        models, finals = zip(*await callers, strict=True)
    assert models == ("nvidia/parakeet-tdt-0.6b-v3", "whisper")
    assert list(finals) == alone
