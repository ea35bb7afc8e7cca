"""/v1/stream on the shared server."""

import asyncio
import os

import numpy as np
import pytest

from tests.e2e.calls import call, finals_of, metric, words
from tests.support.audio import (
    CLIP,
    CLIP_SENTENCES,
    CLIP_TEXT,
    RATE,
    pcm16,
    plain,
    read,
    silence,
    utterances,
)

SPEECH = read()
FIRST_SENTENCE = SPEECH[: int(3.2 * RATE)]


@pytest.fixture(scope="module")
def alone(server):
    return asyncio.run(finals_of(server, SPEECH))


def word_times(finals):
    return np.array([[word["start"], word["end"]] for each in finals for word in each["words"]])


def assert_moved(before, after, seconds):
    """The frames fall differently on the audio, so the model may shift a boundary or two."""
    errors = np.abs(word_times(after) - seconds - word_times(before))
    assert np.median(errors) < 0.03
    assert errors.max() < 0.3


async def test_partials_come_while_speaking_and_settle_into_the_final(server):
    measured = metric(server, "tritone_partial_latency_seconds_count")
    async with call(server, language="en", idle_ms=0) as caller:
        await caller.say(FIRST_SENTENCE[: 2 * RATE], packet=0.02, speed=2)
        await caller.next("partial")
        await caller.say(FIRST_SENTENCE[2 * RATE :])
        (final,) = await caller.end()
    ready, done = caller.events[0], caller.events[-1]
    assert ready["settings"].items() >= {"language": "en", "idle_ms": 0, "partials": True}.items()
    assert words([final]) == plain(CLIP_SENTENCES[0])
    assert " ".join(final) == "type channel segment text start end language reason words"
    assert (final["reason"], done["duration"]) == ("end", 3.2)
    assert metric(server, "tritone_partial_latency_seconds_count") > measured


async def test_finals_do_not_depend_on_packets_pace_partials_or_neighbours(server, alone):
    assert words(alone) == plain(CLIP_TEXT)
    neighbours = [finals_of(server, SPEECH[n * 5000 :], speed=4) for n in range(1, 5)]
    results = await asyncio.gather(
        finals_of(server, SPEECH, packet=0.02),
        finals_of(server, SPEECH, packet=0.02, speed=4),
        finals_of(server, SPEECH, packet=1, partials=False),
        finals_of(server, SPEECH, packet=60),
        *neighbours,
    )
    assert results[:4] == [alone] * 4


async def test_a_clip_cut_right_after_its_last_word_keeps_it(server, alone):
    finals = await finals_of(server, SPEECH[: int(alone[-1]["end"] * RATE)])
    assert words(finals)[-2:] == ["still", "speaking"]


async def test_leading_silence_moves_every_word_by_its_length(server, alone):
    delayed = await finals_of(server, np.concatenate([silence(5), SPEECH]))
    assert words(delayed) == words(alone)
    assert_moved(alone, delayed, 5)


async def test_words_repeated_across_endpoints_are_given_each_time(server):
    word = SPEECH[int(2.26 * RATE) : int(3.04 * RATE)]
    finals = await finals_of(server, np.tile(np.append(word, silence(1.2)), 3), language="en")
    assert [words([final]) for final in finals] == [["voice"]] * 3


async def test_ten_minutes_of_silence_give_no_words(server):
    async with call(server) as caller:
        await caller.say(silence(600), packet=10)
        await caller.end()
    assert caller.events[1:] == [{"type": "done", "duration": 600}]


async def test_noise_and_music_give_no_words(server, speech):
    clips = [samples for samples, _ in utterances(speech / "nonspeech")]
    results = await asyncio.gather(*(finals_of(server, clip) for clip in clips))
    assert [words(finals) for finals in results] == [[]] * len(clips)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("pause", [0, 300])
async def test_a_client_that_stops_sending_gets_its_final_and_can_go_on(server, pause):
    if pause and not os.environ.get("TRITONE_TEST_SLOW"):
        pytest.skip("takes five minutes: set TRITONE_TEST_SLOW=1")
    replays = metric(server, "tritone_failovers_total")
    async with call(server, idle_ms=300) as caller:
        await caller.say(FIRST_SENTENCE, packet=60)
        first = await caller.next("final")
        await asyncio.sleep(pause)
        await caller.say(FIRST_SENTENCE, packet=60)
        _, second = await caller.end()
    assert (first["reason"], second["segment"]) == ("idle", 1)
    assert words([first]) == words([second]) == plain(CLIP_SENTENCES[0])
    assert_moved([first], [second], 3.2)
    assert metric(server, "tritone_failovers_total") == replays


async def test_each_finalize_is_answered_once_after_its_final(server):
    async with call(server, partials=False, idle_ms=0) as caller:
        await caller.send("finalize")
        for id in ("one", 2):
            await caller.say(FIRST_SENTENCE)
            await caller.send("finalize", id=id)
        await caller.end()
    assert [(each["type"], each.get("reason", each.get("id"))) for each in caller.events[1:]] == [
        ("finalized", None),
        ("final", "finalize"),
        ("finalized", "one"),
        ("final", "finalize"),
        ("finalized", 2),
        ("done", None),
    ]


async def test_split_channels_are_transcribed_apart(server):
    left, right = SPEECH[: int(3.7 * RATE)], SPEECH[int(3.7 * RATE) : int(7.4 * RATE)]
    async with call(server, channels=2, split_channels=True, idle_ms=0) as caller:
        await caller.socket.send(pcm16(np.stack([left, right], axis=1)))
        await caller.send("finalize")
        finals = await caller.end()
    texts = {final["channel"]: words([final]) for final in finals}
    assert texts == dict(enumerate(map(plain, CLIP_SENTENCES)))
    assert [event["type"] for event in caller.events[-2:]] == ["finalized", "done"]


async def test_a_container_gives_what_its_samples_give(server, alone):
    async with call(server, encoding="auto") as caller:
        await caller.socket.send(CLIP.read_bytes())
        assert await caller.end() == alone


async def test_a_recording_may_be_empty_but_not_cut_short(server):
    async with call(server, encoding="auto", recording=True) as caller:
        assert await caller.end() == []
    async with call(server, encoding="auto", recording=True) as caller:
        await caller.socket.send(CLIP.read_bytes()[: CLIP.stat().st_size // 2])
        await caller.send("end")
        assert await caller.closed() == 1008
    assert words(caller.of("final"))[:4] == plain(CLIP_TEXT)[:4]
    assert "truncated" in caller.events[-1]["message"]


@pytest.mark.parametrize(
    ("options", "frame", "cause", "close_code"),
    [
        ({"colour": "red"}, None, "unknown option 'colour'", 1008),
        ({"language": "xx"}, None, "language 'xx'", 1008),
        ({"endpoint_ms": 10**30}, None, "endpoint_ms", 1008),
        ({"hotwords": ["\ud800"]}, None, "hotwords", 1008),
        ({"encoding": "f32le"}, np.full(RATE, np.nan, "<f4").tobytes(), "NaN", 1008),
        ({"encoding": "auto"}, b"not audio " * 1000, "audio", 1008),
        ({}, bytes(2**24 + 2), "16 MiB", 1009),
    ],
    ids=["option", "language", "number", "surrogate", "nan", "container", "frame"],
)
async def test_a_mistake_is_named(server, options, frame, cause, close_code):
    async with call(server, **options) as caller:
        if frame:
            await caller.socket.send(frame)
        assert await caller.closed() == close_code
    error = caller.events[-1]
    assert cause in error["message"]
    assert error["retryable"] is False


async def test_the_words_before_a_mistake_are_not_lost(server):
    async with call(server) as caller:
        await caller.say(FIRST_SENTENCE)
        await caller.socket.send("{")
        assert await caller.closed() == 1008
    assert words(caller.of("final")) == plain(CLIP_SENTENCES[0])


async def test_a_flood_of_tiny_frames_is_heard_whole_and_so_is_its_neighbour(server, alone):
    async with call(server) as flooder:
        one_masked_byte = b"\x82\x81" + bytes(5)
        flooder.socket.transport.write(one_masked_byte * 16_000)
        assert await finals_of(server, SPEECH) == alone
        await flooder.end()
    assert flooder.events[-1]["duration"] == 0.5
