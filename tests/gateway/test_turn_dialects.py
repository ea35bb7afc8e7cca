"""OpenAI's Realtime, Flux and Wyoming, without a socket."""

import base64
import json
from dataclasses import replace
from urllib.parse import parse_qsl

import pytest

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import (
    Done,
    EagerFinal,
    Final,
    Finalized,
    Partial,
    Resumed,
    SpeechStarted,
    SpeechStopped,
)
from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.session.interface import Progress, Start
from tritone_gateway.dialects.deepgram.flux import Flux
from tritone_gateway.dialects.interface import Configure, Fields, Finalize, Handshake
from tritone_gateway.dialects.openai.realtime import Realtime
from tritone_gateway.dialects.wyoming import Wyoming

PLAIN = ModelInfo(name="m", source="m", languages=("en", "de"))
WITH_TURNS = ModelInfo(name="m", source="m", options=("turn_detection",))
AUDIO = {"type": "input_audio_buffer.append", "audio": "AAAA"}
COMMIT = {"type": "input_audio_buffer.commit"}


def opened(kind, query="", model=PLAIN):
    return kind(Handshake(Fields(parse_qsl(query)), models=[model]))


def send(dialect, *messages):
    frames = (
        each if isinstance(each, bytes) or isinstance(dialect, Wyoming) else json.dumps(each)
        for each in messages
    )
    commands = (command for frame in frames for command in dialect.decode(frame))
    return [json.loads(each) if isinstance(each, str) else each for each in commands]


def hear(dialect, *events):
    replies = (reply for event in events for reply in dialect.encode(event))
    return [
        json.loads(e) if isinstance(e, str) else e for e in replies if isinstance(e, str | dict)
    ]


def update(**settings):
    return {"type": "session.update", "session": {"audio": {"input": settings}}}


def final(text, start, reason="endpoint"):
    return Final(0, 0, text, start, start + 1, reason=reason)


def brief(events):
    return [(e["type"].rpartition(".")[2], e.get("delta", e.get("transcript"))) for e in events]


def test_realtime_finishes_one_item_before_the_next_has_text():
    send(dialect := opened(Realtime), AUDIO)
    events = hear(
        dialect,
        *(SpeechStarted(0, 1), final("One", 1, "length"), SpeechStopped(0, 3), SpeechStarted(0, 4)),
        *(final("two.", 2), SpeechStopped(0, 5), final("", 4)),
    )
    committed = [("speech_stopped", None), ("committed", None), ("added", None)]
    assert brief(events) == [
        *[("speech_started", None), *committed, ("speech_started", None)],
        *[("delta", "One two."), ("completed", "One two."), *committed, ("completed", "")],
    ]
    first, second = events[0]["item_id"], events[4]["item_id"]
    assert (events[6]["item_id"], events[-1]["item_id"]) == (first, second)
    assert events[-3]["previous_item_id"] == first


def test_a_turn_that_was_cut_for_its_length_ends_with_the_silence_after_it():
    realtime, flux = opened(Realtime), opened(Flux)
    for dialect in (realtime, flux):
        hear(dialect, SpeechStarted(0, 1), final("Long", 1, "length"))
        assert not hear(dialect, Progress(0, 2.2))
        assert hear(dialect, Progress(0, 3))[-1]["transcript"] == "Long"


@pytest.mark.parametrize("query", ["", "model=gpt-realtime-whisper"])
def test_manual_turns_wait_for_their_commit_and_a_clear_drops_one(query):
    dialect = opened(Realtime, query)
    send(dialect, *[update(turn_detection=None)] * (not query), AUDIO)
    assert not hear(dialect, final("One.", 0), Progress(0, 9))
    *_, commit = send(dialect, COMMIT)
    *_, clear = send(dialect, {"type": "input_audio_buffer.clear"})
    *_, empty = send(dialect, COMMIT)
    events = [final("Two.", 9, "finalize"), Finalized(commit.id), final("No.", 11, "finalize")]
    events += [Finalized(clear.id), Finalized(empty.id)]
    assert isinstance(commit, Finalize)
    assert brief(hear(dialect, *events)) == [
        ("delta", "One. Two."),
        ("completed", "One. Two."),
        ("completed", ""),
    ]


@pytest.mark.parametrize(
    ("model", "shown", "options"),
    [
        (PLAIN, {"type": "server_vad", "silence_duration_ms": 500}, ("silence", 500)),
        (WITH_TURNS, {"type": "semantic_vad", "eagerness": "high"}, ("model", 2_000)),
    ],
)
def test_semantic_vad_needs_the_turn_model_and_says_so(model, shown, options):
    asked = update(turn_detection={"type": "semantic_vad", "eagerness": "high"})
    updated, start, _ = send(opened(Realtime, model=model), asked, AUDIO)
    assert updated["session"]["audio"]["input"]["turn_detection"] == shown
    assert (start.options.turn_detection, start.options.endpoint_ms) == options


def test_realtime_settings_merge_and_a_mistake_ends_nothing():
    dialect = opened(Realtime)
    beta = {"input_audio_format": "g711_ulaw", "input_audio_transcription": {"language": "de"}}
    _, start, _ = send(dialect, {"type": "transcription_session.update", "session": beta}, AUDIO)
    assert (start.audio.encoding, start.audio.sample_rate) == ("mulaw", 8_000)
    change, _ = send(dialect, update(transcription={"keywords": ["Ada"]}))
    assert (change.options.language, change.options.hotwords[0].phrase) == ("de", "Ada")
    for mistake in [
        update(transcription={"language": "ja"}),
        update(format={"type": "audio/pcm"}),
        AUDIO | {"audio": "?"},
        {"type": "response.create"},
    ]:
        [error] = send(dialect, mistake | {"event_id": "mine"})
        assert (error["type"], error["error"]["event_id"]) == ("error", "mine")
    assert send(dialect, AUDIO) == [bytes(3)]


def test_a_flux_turn():
    dialect = opened(Flux, "eager_eot_threshold=0.5")
    events = hear(
        dialect,
        *(Partial(0, 0, "I"), EagerFinal(0, 0, "I want", 0, 1), Resumed(0, 0)),
        *(final("I want", 0, "length"), EagerFinal(0, 1, "tea.", 1, 2), final("tea.", 1)),
        *(final("", 3), final("Now.", 5, "finalize"), Finalized()),
    )
    assert [(e["turn_index"], e["event"], e["transcript"], e.get("trigger")) for e in events] == [
        (0, "StartOfTurn", "I", None),
        (0, "Update", "I", None),
        (0, "EagerEndOfTurn", "I want", None),
        (0, "TurnResumed", "I want", None),
        (0, "Update", "I want", None),
        (0, "EagerEndOfTurn", "I want tea.", None),
        (0, "EndOfTurn", "I want tea.", "model"),
        (1, "StartOfTurn", "Now.", None),
        (1, "Update", "Now.", None),
        (1, "EndOfTurn", "Now.", "manual"),
    ]
    assert [each["sequence_id"] for each in events] == list(range(len(events)))
    assert all(len(each["words"]) == len(each["transcript"].split()) for each in events)


@pytest.mark.parametrize(
    ("model", "query", "options", "warned"),
    [
        (PLAIN, "", ("silence", 700), ["eot_threshold"]),
        (WITH_TURNS, "tag=a", ("model", 5_000), ["tag"]),
        (WITH_TURNS, "eot_threshold=1.0&eot_timeout_ms=900", ("silence", 900), []),
    ],
)
def test_flux_says_how_its_turns_end(model, query, options, warned):
    dialect = opened(Flux, query, model)
    [connected], [start, _] = map(json.loads, dialect.greet()), send(dialect, b"a")
    assert [each["parameter"] for each in connected.get("warnings", [])] == warned
    assert (start.options.turn_detection, start.options.endpoint_ms) == options


def test_flux_gives_its_threshold_to_the_turn_model():
    dialect = opened(Flux, "eot_threshold=0.9&replace=a:b", WITH_TURNS)
    [connected], [start, _] = map(json.loads, dialect.greet()), send(dialect, b"a")
    change, _ = send(dialect, {"type": "Configure", "thresholds": {"eot_threshold": 0.6}})
    assert (start.options.turn_threshold, change.options.turn_threshold) == (0.9, 0.6)
    assert start.options.replace == (("a", "b"),) and "warnings" not in connected


def test_flux_answers_each_configure():
    send(dialect := opened(Flux), b"a")
    change, success = send(dialect, {"type": "Configure", "keyterms": ["Ada"]})
    [failure] = send(dialect, {"type": "Configure", "language_hints": ["ja"]})
    assert isinstance(change, Configure) and success["keyterms"] == ["Ada"]
    assert (success["type"], failure["type"]) == ("ConfigureSuccess", "ConfigureFailure")


@pytest.mark.parametrize(
    ("width", "sample"), [(1, b"\x12"), (2, b"\0\x12"), (3, b"\7\0\x12"), (4, b"\7\7\0\x12")]
)
def test_wyoming_takes_any_width(width, sample):
    dialect = Wyoming(lambda: [PLAIN])
    chunk = {"type": "audio-chunk", "data": {"rate": 8_000, "width": width, "channels": 1}}
    start, audio = send(dialect, chunk, sample, {"type": "other"}, b"not audio")
    assert isinstance(start, Start) and audio == b"\0\x12"
    with pytest.raises(TritoneError, match="cannot change"):
        send(dialect, chunk | {"data": chunk["data"] | {"rate": 16_000}})
    assert hear(dialect, final("A", 0), final("b", 2), Done(3))[0]["data"]["text"] == "A b"


@pytest.mark.parametrize(("kind", "second"), [("commit", "Second."), ("clear", "")])
def test_a_commit_or_clear_that_overtakes_detected_turns_concerns_the_last(kind, second):
    dialect = opened(Realtime)
    *_, cut = send(dialect, AUDIO, {"type": f"input_audio_buffer.{kind}"})
    events = hear(
        dialect,
        *(SpeechStarted(0, 0), SpeechStopped(0, 1), final("First.", 0)),
        *(SpeechStarted(0, 2), SpeechStopped(0, 3), final("Second.", 2, "finalize")),
        *(Finalized(cut.id), SpeechStarted(0, 4), SpeechStopped(0, 5), final("Third.", 4)),
    )
    assert [text for kind, text in brief(events) if kind == "completed"] == [
        "First.",
        second,
        "Third.",
    ]
    *_, cut = send(dialect, COMMIT)
    assert brief(hear(dialect, Finalized(cut.id)))[-1] == ("completed", "")


def test_deltas_lose_no_word_when_the_final_rewrites_a_number():
    send(dialect := opened(Realtime), AUDIO)
    partial = Partial(0, 0, "it costs twenty five dollars and")
    events = hear(dialect, partial, partial, final("it costs $25 and I paid", 0))
    assert "".join(e.get("delta", "") for e in events) == "it costs twenty five dollars and I paid"


def test_realtime_takes_redact_in_its_session():
    asked = {"type": "session.update", "session": {"redact": ["pci"]}}
    _, start, _ = send(opened(Realtime, "redact=ssn"), asked, AUDIO)
    assert start.options.redact == ("ssn", "pci")


def append(audio):
    return AUDIO | {"audio": base64.b64encode(audio).decode()}


@pytest.mark.parametrize("kind", ["clear", "commit"])
@pytest.mark.parametrize("query", ["", "model=gpt-realtime-whisper"])
def test_half_a_sample_joins_the_next_append_but_not_the_next_buffer(kind, query):
    cut = {"type": f"input_audio_buffer.{kind}"}
    sent = send(opened(Realtime, query), append(b"abc"), append(b"de"), cut, append(b"fg"))
    assert [each for each in sent if isinstance(each, bytes)] == [b"ab", b"cd", b"fg"]


def test_only_a_change_of_the_model_in_use_is_refused():
    dialect = Realtime(
        Handshake(models=[PLAIN, ModelInfo(name="other", source="other", languages=("ja",))])
    )
    send(dialect, AUDIO)
    for asked, answer in [
        ({"model": "gpt-realtime-whisper"}, "session.updated"),
        ({"model": "m", "language": "de"}, "session.updated"),
        ({"model": "other", "language": "ja"}, "error"),
        ({"model": "whisper-1", "language": "ja"}, "error"),
    ]:
        assert send(dialect, update(transcription=asked))[-1]["type"] == answer


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (update(transcription={"languages": ["en"] * 257}), "languages"),
        (update(transcription={"languages": ["en", " " * 65]}), "languages"),
        (update(transcription={"model": "m" * 1025}), "model"),
        (update(transcription={"language": " " * 1025}), "language"),
        (update(transcription={"keywords": [" " * 1025]}), "keywords"),
        (update(transcription={"keywords": [""] * 5001}), "keywords"),
        (AUDIO | {"other": [0] * 50_000}, "50,000 values"),
        (AUDIO | {"other": "a" * 2**20}, "1 MiB"),
        ({"type": "session.update", "session": {"audio": "a" * 2**20}}, "1 MiB"),
    ],
)
def test_realtime_has_a_limit_on_every_setting(message, cause):
    [error] = send(opened(Realtime), message)
    assert cause in error["error"]["message"] and len(error["error"]["message"]) < 300


def test_realtime_takes_long_audio_and_keeps_only_the_end_of_a_prompt():
    dialect = opened(Realtime, model=ModelInfo(name="m", source="m", options=("prompt",)))
    asked = update(transcription={"prompt": "a" * 9_000 + "b" * 4_000})
    updated, _, audio = send(dialect, asked, append(bytes(2**20)))
    assert updated["session"]["audio"]["input"]["transcription"] == {"prompt": "b" * 4_000}
    assert len(audio) == 2**20


@pytest.mark.parametrize(
    "settings",
    [{"keyterms": " " * 1025}, {"keyterms": [""] * 5001}, {"language_hints": [""] * 257}],
)
def test_flux_has_a_limit_on_every_setting(settings):
    _, failure = send(opened(Flux), {"type": "Configure", **settings})
    assert failure["type"] == "ConfigureFailure"


def long_turn(segments):
    for number in range(segments):
        text = " ".join(f"w{number}x{place}" for place in range(40))
        yield from [Partial(0, number, text)] * 2
        yield from (EagerFinal(0, number, text, number, number + 1), Resumed(0, number))
        yield final(text, number, "length")


def test_the_output_of_flux_grows_in_step_with_a_turn():
    def heard(segments):
        events = hear(opened(Flux, "eot_threshold=1"), *long_turn(segments), Finalized())
        assert len(events[-1]["words"]) == 40 * segments
        kinds = [each["event"] for each in events]
        assert kinds.count("EagerEndOfTurn") == kinds.count("TurnResumed")
        return len(json.dumps(events))

    assert heard(40) < 5 * heard(10)  # 16 times, if every event repeated the turn


def test_the_deltas_of_a_long_turn_add_up_to_its_transcript():
    *_, commit = send(dialect := opened(Realtime, "model=gpt-realtime-whisper"), AUDIO, COMMIT)
    last = [Partial(0, 9, "你好吗")] * 2 + [final("你好吗", 9, "length"), final("很好", 10)]
    *deltas, completed = hear(dialect, *long_turn(9), *last, Finalized(commit.id))
    assert "".join(each["delta"] for each in deltas) == completed["transcript"]
    assert len(deltas) > 9


def test_realtime_names_the_languages_that_it_heard():
    send(dialect := opened(Realtime), AUDIO)
    assert hear(dialect, replace(final("Ja", 0), language="de"))[-1]["languages"] == [
        {"code": "de"}
    ]


@pytest.mark.parametrize(
    ("model", "query", "fields", "trigger"),
    [
        (WITH_TURNS, "", {}, "model"),
        (WITH_TURNS, "", {"timed_out": True}, "timeout"),
        (WITH_TURNS, "eot_threshold=1", {}, "timeout"),
        (PLAIN, "", {}, "model"),
        (PLAIN, "eot_timeout_ms=600", {}, "timeout"),
        (PLAIN, "", {"reason": "idle"}, "timeout"),
        (PLAIN, "", {"reason": "end"}, "manual"),
    ],
)
def test_flux_says_what_ended_a_turn(model, query, fields, trigger):
    ended = hear(opened(Flux, query, model), NodeFinal(0, 0, "Yes", 0, 1, **fields))[-1]
    assert ended["trigger"] == trigger


def test_flux_masks_numbers_and_profanity():
    query = "model=flux-general-en&redact=aggressive_numbers&profanity_filter=true"
    [connected], [start, _] = (
        map(json.loads, (flux := opened(Flux, query)).greet()),
        send(flux, b"a"),
    )
    assert [each["parameter"] for each in connected["warnings"]] == ["eot_threshold"]
    assert start.options.redact == ("numbers",)
    ended = hear(flux, final("Damn it", 0))[-1]
    assert (ended["transcript"], ended["words"][0]["word"]) == ("**** it", "****")


def test_wyoming_gives_the_words_before_an_error():
    error = TritoneError("shutting_down", "the server is shutting down")
    events = hear(Wyoming(lambda: [PLAIN]), final("Lights on", 0, "end"), error)
    assert [(each["type"], each["data"]["text"]) for each in events] == [
        ("transcript", "Lights on"),
        ("error", error.message),
    ]


def test_wyoming_fails_rather_than_list_no_model():
    with pytest.raises(TritoneError, match="unavailable"):
        send(Wyoming(list), {"type": "describe"})


def test_wyomings_hints_become_hotwords_and_the_names_come_first():
    hints = {"transcript_names": ["Zora", "a" * 101], "transcript_terms": [*map(str, range(5_000))]}
    asked = {"type": "transcribe", "data": hints}
    start, _ = send(Wyoming(lambda: [PLAIN]), asked, {"type": "audio-stop"})
    assert [each.phrase for each in start.options.hotwords] == ["Zora", *map(str, range(4_999))]
    for data in ({"transcript_terms": "lamp"}, {"name": "m" * 1025}):
        with pytest.raises(TritoneError, match="invalid_argument"):
            send(Wyoming(lambda: [PLAIN]), asked | {"data": data})
