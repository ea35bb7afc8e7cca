"""OpenAI's Realtime, Flux and Wyoming, without a socket."""

import json
from urllib.parse import parse_qsl

import pytest

from tritone_common.errors import TritoneError
from tritone_common.events import (
    Done,
    EagerFinal,
    Final,
    Finalized,
    Partial,
    Resumed,
    SpeechStarted,
    SpeechStopped,
)
from tritone_common.models import ModelInfo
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
    frames = (each if isinstance(each, bytes) else json.dumps(each) for each in messages)
    commands = (command for frame in frames for command in dialect.decode(frame))
    return [json.loads(each) if isinstance(each, str) else each for each in commands]


def hear(dialect, *events):
    replies = (reply for event in events for reply in dialect.encode(event))
    return [json.loads(reply) for reply in replies if isinstance(reply, str)]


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
