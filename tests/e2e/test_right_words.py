"""Whisper base on the kinds of audio that lose words, invent them or change their language."""

import re
from itertools import pairwise

import httpx
import numpy as np
import pytest

from perf.accuracy import checks
from perf.accuracy.checks import Transcriber
from tests.support.audio import RATE, plain, read
from tests.support.servers import Gateway, Serve
from tritone_client import Client

PROOF = plain("The proof was in three long slips")


@pytest.fixture(scope="module")
def base(speech):
    with Serve("--model=openai/whisper-base", "--max-delay=600") as running:
        yield running


@pytest.fixture(scope="module")
def case(base, speech):
    return lambda name, **options: Client(base.url).transcribe(speech / "cases" / name, **options)


def words_of(transcript):
    return [word for final in transcript.finals for word in final.words]


def test_no_sentence_is_missing_among_other_speakers(case):
    transcript = case("three-sentences.flac")
    assert plain(transcript.text)[0] == "forgotten"
    assert "the lovely captive" in transcript.text
    assert next(word for word in words_of(transcript) if word.word == "It").start > 5
    assert re.search("仍然.腿偷吃", case("five-sentences-zh.flac").text)


@pytest.mark.parametrize("second", ["es", "zh"])
def test_each_language_gets_a_final_of_its_own(case, second):
    english, other = case(f"en-{second}-1.flac").finals
    assert (english.language, other.language) == ("en", second)
    assert plain(english.text)[:7] == PROOF
    assert len(other.text) > 8


def test_a_phrase_comes_out_as_often_as_it_was_said(base, case, speech):
    assert case("repeat4.flac").text.lower().count("hold the line") == 4
    phrase = read()[int(1.2 * RATE) : int(3.3 * RATE)]
    assert Client(base.url).transcribe(np.tile(phrase, 6)).text.lower().count("synthetic") == 6


def test_no_word_spans_a_pause(case):
    words = words_of(case("hesitation.flac"))
    assert max(word.end - word.start for word in words) < 1
    assert max(later.start - earlier.end for earlier, later in pairwise(words)) > 1.2


@pytest.mark.parametrize("noise", ["dog", "sneeze", "chainsaw", "rooster"])
def test_a_noise_gives_no_text(case, noise):
    assert case(f"{noise}.ogg").text == ""


def test_a_quiet_word_comes_through(base):
    hello = read()[: int(0.95 * RATE)] / 30
    assert plain(Client(base.url).transcribe(hello).text) == ["hello"]


@pytest.mark.parametrize(
    ("name", "words", "start"),
    [
        ("video-outlasts-audio.mkv", PROOF, 0),
        ("video-outlasts-late-audio.webm", PROOF, None),
        ("audio-starts-at-70s.mp4", PROOF, 70),
        ("second-track-default.mp4", PROOF, 0),
        ("inverted.flac", PROOF, 0),
        ("int64.wav", PROOF[:4], 0),
        ("floats-at-16-bit-scale.wav", plain("But I was delighted at my escape"), 0),
    ],
)
def test_an_ordinary_file_gives_its_words(base, speech, name, words, start):
    reply = httpx.post(
        f"{base.url}/v1/audio/transcriptions",
        files={"file": (speech / "cases" / name).read_bytes()},
        data={"response_format": "verbose_json"},
        trust_env=False,
        timeout=90,
    ).json()
    assert plain(reply["text"])[: len(words)] == words
    assert start is None or start <= reply["segments"][0]["start"] < start + 1


def test_a_calls_turns_come_in_their_order_and_its_language(case):
    finals = [final for final in case("call.wav", split_channels=True).finals if final.text]
    assert all(earlier.end <= later.start + 0.3 for earlier, later in pairwise(finals))
    assert sum(earlier.channel != later.channel for earlier, later in pairwise(finals)) >= 5
    assert {final.language for final in finals} == {"en"}


def test_the_servers_language_holds_unless_a_request_names_another(base, speech):
    with Gateway(f"--triton={base.grpc}", "--language=German") as gateway:
        client, clip = Client(gateway.url), read()[: int(3.5 * RATE)]
        for asked, heard in [(None, "de"), ("auto", "en"), ("ENGLISH", "en")]:
            assert client.transcribe(clip, language=asked).finals[0].language == heard


async def test_the_error_rates_stay_within_bounds(base, speech):
    for folder, every, most in [("en", 8, 12), ("zh", 3, 28)]:
        sample = checks.recordings(speech / folder)[::every]
        assert (await checks.errors(Transcriber(base.url), sample)).percent < most
    digits = checks.on_a_line(checks.recordings(speech / "digits")[::4], "silence")
    assert await checks.right_digits(Transcriber(base.url), digits) >= 18


async def test_no_clip_is_lost_in_a_file_of_several_speakers_and_languages(base, speech):
    pools = [checks.recordings(speech / folder) for folder in ("en", "en", "zh", "other")]
    files = checks.draw_files(pools, 30, seed=1)
    assert await checks.lost_clips(Transcriber(base.url), files, seed=1) == []
