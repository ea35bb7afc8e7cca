"""Recorded calls, and the short turns, digits and hotwords that trained models get wrong."""

import asyncio
import os
import re
import signal

import numpy as np
import pytest

from perf.accuracy import checks, turns
from perf.accuracy.checks import Transcriber
from tests.e2e.calls import call, finals_of, metric, until, words
from tests.support.audio import RATE, plain, silence
from tests.support.servers import MODELS, Gateway, Serve
from tritone_client import Client
from tritone_common.audio.files import read_audio

pytestmark = pytest.mark.thorough

PARAKEET, BASE = "nvidia/parakeet-tdt-0.6b-v3", "openai/whisper-base"
HAS_PARAKEET = bool(os.environ.get("TRITONE_TEST_PARAKEET"))
needs_parakeet = pytest.mark.skipif(not HAS_PARAKEET, reason="set TRITONE_TEST_PARAKEET=1: 2.5 GB")
BOTH = [BASE, pytest.param("parakeet", marks=needs_parakeet)]
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
FIGURES = {name: str(number) for number, name in enumerate(NAMES)} | {"oh": "0", "o": "0"}


def in_figures(text):
    """Digit by digit. Whisper's normalizer would not do, since it drops leading zeros."""
    tokens = re.findall(r"\d|[^\W\d]+", text.lower().replace("twenty", "two"))
    return " ".join(FIGURES.get(each, each) for each in tokens)


@pytest.fixture(scope="module")
def served(speech):
    extra = [f"--extra-model=parakeet={PARAKEET}"] * HAS_PARAKEET
    with Serve(f"--model={BASE}", *extra, "--max-delay=600") as running:
        yield running


@pytest.fixture(scope="module")
def sides(speech):
    """By the start of the call's name and the channel."""
    names = sorted(path.name[:4] for path in (speech / "calls").glob("*.flac"))
    calls = zip(names, turns.calls(speech / "calls"), strict=True)
    return {(name, channel): side for name, both in calls for channel, side in enumerate(both)}


@pytest.fixture
def hear(served, speech):
    async def hear(audio, model="parakeet", **options):
        samples = read_audio(speech / "live-cases" / audio) if isinstance(audio, str) else audio
        options = {"model": model, "language": "en", "partials": False, "idle_ms": 0} | options
        return " ".join(each["text"] for each in await finals_of(served, samples, **options))

    return hear


@needs_parakeet
@pytest.mark.parametrize("offset", turns.OFFSETS_MS)
@pytest.mark.parametrize(
    ("side", "phrase"),
    [
        (("0002", 0), "send me a new 1"),
        (("01ce", 0), "you as well bye"),
        (("01ce", 1), "what is your phone number"),
        (("02e4", 0), "sorry it is 7 0 0 2 3"),
    ],
)
async def test_a_short_turn_stays_in_english(hear, sides, side, phrase, offset):
    [delayed] = turns.delayed([sides[side]], offset)
    text = await hear(delayed.samples)
    assert phrase in turns.spelled(text) and text.isascii(), text


@pytest.mark.parametrize("offset", turns.OFFSETS_MS)
async def test_two_zeros_do_not_become_three(hear, sides, offset):
    [delayed] = turns.delayed([sides["02e4", 0]], offset)
    text = await hear(delayed.samples[: 45 * RATE], BASE, recording=True, endpoint_ms=600)
    assert "address is 0 0 1 main" in in_figures(text)


@pytest.mark.parametrize("model", BOTH)
def test_each_answer_keeps_its_own_digits_once(served, speech, model):
    def answers(name):
        heard = Client(served.url).transcribe(speech / name, split_channels=True, model=model)
        said = (in_figures(each.text) for each in heard.finals if each.channel == 1)
        return [re.sub(r"\D", "", each) for each in said]

    assert answers("live-cases/asked-for-codes.wav") == ["739", "4826", "6789"]
    assert "".join(answers("cases/call.wav")).count("0927") == 1


@pytest.mark.parametrize("model", BOTH)
async def test_a_phrase_is_not_lost_to_a_deaf_detector(hear, sides, model):
    audio = sides["0002", 1].samples[: 12 * RATE]
    assert "my name is elizabeth" in turns.spelled(await hear(audio[int(2.051 * RATE) :], model))


async def test_and_the_next_word_keeps_its_time_in_a_file(served, sides):
    finals = await finals_of(served, sides["0002", 1].samples, language="en", recording=True)
    how = next(word for each in finals for word in each["words"] if plain(word["word"]) == ["how"])
    assert how["start"] == pytest.approx(8.55, abs=0.3)


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize("offset", turns.OFFSETS_MS)
async def test_an_accent_is_no_other_language(served, sides, offset, recording):
    [side] = turns.delayed([sides["01ce", 0]], offset)
    finals = await finals_of(served, side.samples[: 25 * RATE], recording=recording, partials=False)
    assert {each["language"] for each in finals if len(plain(each["text"])) > 2} == {"en"}
    assert "garcia" in words(finals)


@pytest.mark.parametrize(
    ("model", "live", "file"),
    [(BASE, 11, 10), pytest.param("parakeet", 6, 4, marks=needs_parakeet)],
)
async def test_the_error_rates_on_calls_stay_within_bounds(served, sides, model, live, file):
    audio, options = list(sides.values()), {"model": model, "endpoint_ms": 600}
    for is_live, most in {True: live, False: file}.items():
        texts = await checks.texts(Transcriber(served.url, options, is_live), audio)
        assert turns.errors(audio, texts).percent < most


@pytest.mark.parametrize("model", BOTH)
async def test_a_recordings_turns_keep_their_places(served, sides, model):
    audio, options = (
        sides["02e4", 0].samples,
        {"model": model, "language": "en", "endpoint_ms": 600},
    )
    live, joined = [
        await finals_of(served, audio, recording=each, partials=False, **options)
        for each in (False, True)
    ]
    assert len(joined) == len(live) > 10
    for one, other in zip(live, joined, strict=True):
        assert (other["start"], other["end"]) == pytest.approx((one["start"], one["end"]), abs=0.51)
    assert await finals_of(served, audio, 0.13, recording=True, **options) == joined


@needs_parakeet
async def test_dictated_digits(hear, speech):
    assert plain(await hear("digits-0-4.flac")) == ["zero", "one", "two", "three", "four"]
    stream, _ = turns.dictated(speech / "digits")
    assert turns.digits_heard(stream, await hear(stream.samples)).right >= 95


@pytest.mark.parametrize("model", BOTH)
@pytest.mark.parametrize("recording", [False, True])
async def test_no_model_goes_on_counting(hear, speech, model, recording):
    for stream in turns.dictated(speech / "digits"):
        text = await hear(stream.samples, model, recording=recording, endpoint_ms=600)
        assert len(re.findall(r"\d|[^\W\d]+", text)) <= len(stream.text.split()), text


async def test_joined_noises_give_no_words(hear, speech):
    for path in [*speech.glob("nonspeech/*.flac"), *speech.glob("cases/*.ogg")]:
        assert not plain(await hear(read_audio(path), BASE, language=None, recording=True)), path


async def test_the_detector_does_not_fall_deaf_to_digits_on_a_noisy_line(served, speech):
    stream, _ = turns.dictated(speech / "digits")
    audio = stream.samples[: 40 * RATE]
    hiss = np.random.default_rng(0).normal(0, 1e-4, len(audio)).astype(np.float32)
    clean, noisy = [await finals_of(served, each, partials=False) for each in (audio, audio + hiss)]
    assert len(noisy) >= len(clean) - 1 and len(clean) >= 26  # the digits in that time


@needs_parakeet
@pytest.mark.parametrize("language", ["ru", "uk", "el"])
async def test_english_in_a_stream_of_another_alphabet_is_words(hear, language):
    text = await hear("two-sentences.flac", language=language)
    assert "savings account" in text and not re.search(r"\d", text)


@needs_parakeet
@pytest.mark.parametrize("milliseconds", [0, 28, 60])
async def test_no_digit_is_repeated(hear, speech, milliseconds):
    audio = np.pad(read_audio(speech / "live-cases/six-six.flac"), (16 * milliseconds, 0))
    assert "eight six six four fifty" in await hear(audio)


@needs_parakeet
@pytest.mark.parametrize(
    ("name", "endings"),
    [("lights", ["lights"]), ("no-tail", ["together"]), ("phone-sentences", ["slips", "together"])],
)
async def test_no_word_follows_the_last(served, speech, name, endings):
    audio = read_audio(speech / f"live-cases/{name}.flac")
    finals = await finals_of(served, audio, model="parakeet", language="en")
    assert [plain(each["text"])[-1] for each in finals] == endings


@needs_parakeet
async def test_a_symbol_outside_the_vocabulary_is_not_erased(hear):
    assert "in C plus plus and" in await hear("c-plus-plus.flac")


@pytest.mark.parametrize("model", BOTH)
async def test_hotwords_with_symbols_come_once_each(hear, model):
    text = await hear("c-plus-plus.flac", model, hotwords=["C++", "C#"])
    assert (text.count("C++"), text.count("C#")) == (1, 1)


async def test_a_hotword_is_neither_added_nor_recases_other_words(hear):
    assert (await hear("t-mobile.flac", BASE, hotwords=["T-Mobile"])).count("Mobile") == 1
    both = await hear("t-mobile.flac", BASE, hotwords=["T-Mobile", "AT&T"])
    assert "from AT&T to T-Mobile" in both
    text = await hear("two-sentences.flac", BASE, hotwords=["savings account"])
    assert "the balance of my savings account" in text


@pytest.mark.parametrize("endpoint_ms", [300, 600])
async def test_a_hotword_acts_live_as_in_a_file(hear, speech, endpoint_ms):
    audio = np.append(read_audio(speech / "en/1995-1837-0019.flac"), silence(1))
    options = {"hotwords": ["Zora"], "endpoint_ms": endpoint_ms}
    assert "Zora" in await hear(audio, BASE, partials=True, **options)
    assert "Zora" in await hear(audio, BASE, recording=True, **options)


def test_a_hotword_that_the_final_model_cannot_spell_is_reported():
    models = [f"--model={MODELS / 'zipformer'}", f"--final-model={MODELS / 'parakeet-tdt'}"]
    with (
        Serve(*models) as server,
        Client(server.url).stream(hotwords=["ты", "北", "ды", "the"]) as stream,
    ):
        assert stream.ready.unspellable_hotwords == ("ты", "北")
        assert "hotwords" in stream.ready.unsupported


@pytest.mark.parametrize("model", BOTH)
@pytest.mark.parametrize("recording", [False, True])
async def test_no_one_word_answer_is_lost(hear, model, recording):
    text = await hear("short-answers.flac", model, recording=recording, endpoint_ms=600)
    said = plain("yes no okay stop right hello thank you agent sure")
    assert plain(text.replace("Write", "right")) == said


@pytest.mark.parametrize("model", BOTH)
async def test_a_first_partial_is_more_than_a_syllable(served, speech, model):
    audio = read_audio(speech / "live-cases/two-sentences.flac")
    async with call(served, model=model, language="en", idle_ms=0) as caller:
        await caller.say(audio, packet=0.02, speed=1)
        finals = await caller.end()
    firsts = {each["segment"]: each["text"] for each in reversed(caller.of("partial"))}
    assert firsts
    for segment, text in firsts.items():
        assert plain(text)[0] == plain(finals[segment]["text"])[0]


@pytest.mark.parametrize("recording", [False, True])
async def test_a_second_pass_has_the_same_context_and_windows(served, sides, recording):
    audio = sides["02e4", 0].samples
    options = {"language": "en", "recording": recording, "endpoint_ms": 600, "partials": False}
    with Serve(
        f"--model={MODELS / 'zipformer'}", f"--final-model={BASE}", "--max-delay=600"
    ) as two:
        second = await finals_of(two, audio, **options)
    assert "7 0 0 2 3 no" in turns.spelled(" ".join(each["text"] for each in second)).replace(
        "now", "no"
    )
    assert len(second) == len(await finals_of(served, audio, **options))


@pytest.mark.parametrize("model", BOTH)
@pytest.mark.parametrize("recording", [False, True])
async def test_a_kill_in_mid_call_changes_no_final(served, sides, model, recording):
    """It comes between two digits, which are each read behind the speech before them."""
    audio = sides["02e4", 0].samples
    options = {"model": model, "recording": recording, "endpoint_ms": 600, "idle_ms": 0}
    undisturbed = await finals_of(served, audio, **options)
    cut = int(undisturbed[-4]["start"] * RATE) - RATE // 4
    with Gateway(f"--triton={served.grpc}", "--max-delay=600") as gateway:
        await until(lambda: metric(gateway, "tritone_node_ready"))
        async with call(gateway, **options) as caller:
            await caller.say(audio[:cut])
            await caller.next("final", 1 if recording else len(undisturbed) - 5)
            for process in served.tree[1:]:  # its supervisor starts it again
                process.send_signal(signal.SIGKILL)
            await caller.say(audio[cut:])
            assert await caller.end() == undisturbed
        assert metric(gateway, "tritone_failovers_total")
    await asyncio.wait_for(until(lambda: metric(served, "tritone_node_ready")), 90)


@pytest.mark.parametrize("model", BOTH)
async def test_an_address_and_a_spelling_are_written_as_such(hear, model):
    text = await hear("email-and-spelling.wav", model, itn=True)
    assert "john.smith@gmail.com" in text and "NGUYEN" in text


@needs_parakeet
@pytest.mark.parametrize("recording", [False, True])
async def test_a_phone_number_gets_its_groups(hear, speech, recording):
    audio = read_audio(speech / "cases/call.wav")
    assert "415-555-0132" in await hear(audio, itn=True, recording=recording)


@needs_parakeet
@pytest.mark.parametrize("endpoint_ms", [600, 2000])
async def test_a_recordings_number_with_pauses_is_one(hear, sides, endpoint_ms):
    audio = sides["01ce", 0].samples[31 * RATE : 44 * RATE]
    assert "715-139-0787" in await hear(audio, itn=True, recording=True, endpoint_ms=endpoint_ms)
