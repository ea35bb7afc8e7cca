"""Two people on a line, through a real server: echoes, speakers, and masks for the whole call."""

import os
import random
import re

import numpy as np
import pytest

from perf.accuracy import checks, conversations
from perf.accuracy.conversations import read_channels
from perf.accuracy.lines import ECHOES, Echo
from perf.support.tools import campplus
from tests.e2e.calls import call
from tests.support.audio import CLIP_TEXT, RATE, pcm16, plain, read, silence
from tests.support.servers import Serve
from tritone.bench.speakers import speaker_errors
from tritone.bench.target import labelled_words
from tritone_client import Client, Final
from tritone_common.audio.files import read_audio
from tritone_common.transcript.numerals import SMALL

MODES = [{"recording": False, "partials": False}, {"recording": True}]
DIGIT = re.compile(rf"\d|\b(?:{'|'.join(SMALL[:10])})\b", re.IGNORECASE)


async def events_of(server, channels, packet=1.0, **options):
    audio, step = pcm16(np.stack(channels, axis=1)), round(packet * RATE) * 2 * len(channels)
    shape = {"channels": len(channels), "split_channels": True, "language": "en", "idle_ms": 0}
    async with call(server, **shape | options) as caller:
        for first in range(0, len(audio), step):
            await caller.socket.send(audio[first : first + step])
        await caller.end()
    return caller.events


def said_on(channel, events, kinds=("final",)):
    own = (each for each in events if each["type"] in kinds and each["channel"] == channel)
    return " ".join(each["text"] for each in own)


async def test_an_echo_gives_no_event_of_any_kind(server):
    talker = read()[: int(3.7 * RATE)]
    line = Echo(120, 18, "hybrid", "mu-law").added(np.zeros_like(talker), talker)
    events = await events_of(server, [talker, line], 0.1, eager_ms=200, speech_events=True)
    assert plain(said_on(0, events))[-2:] == plain(CLIP_TEXT)[4:6]
    assert [each for each in events if each.get("channel") == 1] == []


@pytest.mark.thorough
@pytest.mark.parametrize("mode", MODES)
async def test_the_balance_sentence_is_on_its_own_channel_only(server, speech, mode):
    channels = read_channels(speech / "live-cases/echo-30dB.flac")
    events = await events_of(server, channels, **mode)
    assert "balance" in said_on(0, events) and "balance" not in said_on(1, events)
    assert len(plain(said_on(1, events))) > 8
    assert said_on(1, await events_of(server, channels, 0.02, **mode)) == said_on(1, events)


@pytest.mark.thorough
@pytest.mark.parametrize("echo", [None, ECHOES[1], ECHOES[3]], ids=str)
async def test_two_who_say_the_same_word_at_once_are_both_heard(server, speech, echo):
    sevens = sorted((speech / "digits").glob("7_*"))
    one, other = (read_audio(each) for each in (sevens[0], sevens[-1]))
    opening, length = read(), len(read()) + 3 * RATE
    first = np.concatenate([opening, silence(1), one / one.std() * 0.1, silence(3)])[:length]
    second = np.concatenate([opening * 0, silence(1.1), other / other.std() * 0.05, silence(3)])
    second = echo.added(second[:length], first) if echo else second[:length]
    events = await events_of(server, [first, second])
    finals = [each for each in events if each["type"] == "final" and each["text"]]
    assert sorted(each["channel"] for each in finals if each["end"] > length / RATE - 2) == [0, 1]
    assert len(plain(said_on(1, events))) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("options", [*MODES, {"eager_ms": 200}, {"endpoint_ms": 30_000}])
async def test_answers_on_the_other_channel_are_masked(server, speech, options):
    channels = read_channels(speech / "live-cases/asked-for-codes.wav")
    events = await events_of(server, channels, 0.1, redact=["pci", "ssn"], **options)
    answers = said_on(1, events, ("partial", "eager_final", "final"))
    assert "[PCI]" in answers and not DIGIT.search(answers), answers


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"task": "translate"},
        {"language": "zh"},
        {"prompt": "It's $7 $2 $1 $9 $0 $8 $4 $6 $3 $0 $5 $7 $2 $1 $9 $0"},
        {"prompt": "Es cuatro, cinco, tres, dos. IV V III II."},
        {
            "hotwords": [
                {"phrase": each, "boost": 10} for each in ("$4", "Fower", "Fyve", "Expiree")
            ]
        },
        {"itn": True},
    ],
    ids=lambda options: str(options)[:20],
)
async def test_no_option_shows_the_card_or_its_expiry(server, speech, options):
    channels = read_channels(speech / "cases/call.wav")[:, 10 * RATE : 25 * RATE]
    events = await events_of(server, channels, redact=["pci"], tokens=True, **options)
    answers = said_on(1, events, ("partial", "final"))
    assert not DIGIT.search(answers), answers


@pytest.mark.thorough
async def test_spoken_answers_in_any_groups_and_read_back(server, speech):
    """Synthetic questions, and recorded digits that the small model often mishears."""
    chance, digits = random.Random(0), checks.recordings(speech / "digits")
    agent = read_channels(speech / "live-cases/asked-for-codes.wav")[0]
    questions = [agent[: int(3.3 * RATE)], agent[int(5.3 * RATE) : int(7.2 * RATE)]]
    for _ in range(6):
        turns = [(1, chance.choice(questions))]
        for _ in range(3):
            turns.append((0, chance.choice(digits).samples))
            turns += [(1, chance.choice([turns[-1][1], read()[: 4 * RATE]]))] * chance.randrange(2)
        pauses = [silence(chance.uniform(0.2, 1.5)) for _ in turns]
        sides = [
            np.concatenate(
                [np.append(s * (who == n), p) for (who, s), p in zip(turns, pauses, strict=True)]
            )
            for n in (0, 1)
        ]
        for channels in (sides, [sides[0] + sides[1]]):
            events = await events_of(server, channels, redact=["pci"])
            shown = " ".join(each["text"] for each in events if "text" in each)
            assert not DIGIT.search(shown), shown


@pytest.fixture(scope="module")
def labelling():
    if not os.environ.get("TRITONE_TEST_PARAKEET"):
        pytest.skip("set TRITONE_TEST_PARAKEET=1: 2.5 GB, and PyTorch to export CAM++")
    models = ["--model=nvidia/parakeet-tdt-0.6b-v3", "--extra-model=base=openai/whisper-base"]
    with Serve(*models, f"--speaker-model={campplus()}", "--max-delay=600") as running:
        yield running


def labelled(server, samples, **options):
    with Client(server.url, timeout=900).stream(samples, language="en", **options) as stream:
        return [event for event in stream if isinstance(event, Final)]


@pytest.mark.thorough
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("model", [None, "base"])
def test_a_brief_word_goes_to_the_one_who_said_it(speech, labelling, model, mode):
    samples = read(speech / "live-cases/back-channels.flac")
    finals = labelled(labelling, samples, model=model, speakers=True, **mode)
    words = (each for final in finals for each in final.words)
    speakers = {plain(each.word.replace("OK", "okay"))[0]: each.speaker for each in words}
    assert [speakers[each] for each in ("right", "okay", "yes", "timer", "thank")] == [
        1,
        1,
        1,
        0,
        0,
    ]


@pytest.mark.thorough
@pytest.mark.parametrize("mode", MODES)
def test_each_mixed_call_has_two_speakers(speech, labelling, mode):
    for each in conversations.calls(speech):
        finals = labelled(labelling, each.mixed.samples, speakers=True, **mode)
        words = [word for final in finals for word in labelled_words(final)]
        assert {word.speaker for word in words} == {"0", "1"}
        assert speaker_errors(each.turns, words).word_percent <= 10
