"""Whatever a client sends, a dialect keeps to the interface or raises TritoneError, and soon."""

import contextlib
import json
import os
import struct
from dataclasses import replace
from itertools import chain

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from starlette.requests import Request

from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final, Finalized, Partial, Ready, Token, Word
from tritone_common.protocol.models import ModelInfo
from tritone_common.session.interface import Progress, Start
from tritone_common.transcript.text import units
from tritone_gateway.dialects.audiosocket import AudioSocket, Packet
from tritone_gateway.dialects.deepgram.flux import Flux
from tritone_gateway.dialects.deepgram.live import DeepgramLive
from tritone_gateway.dialects.deepgram.query import Query
from tritone_gateway.dialects.deepgram.recording import DeepgramRecording
from tritone_gateway.dialects.deepgram.results import Call
from tritone_gateway.dialects.interface import (
    Callback,
    Close,
    End,
    Fields,
    Finalize,
    Handshake,
    Post,
    TrackAudio,
    read_object,
)
from tritone_gateway.dialects.native.stream import NativeDialect
from tritone_gateway.dialects.openai.realtime import Realtime
from tritone_gateway.dialects.openai.transcription import OpenAiTranscription
from tritone_gateway.dialects.root import RootDialect
from tritone_gateway.dialects.text import StableText
from tritone_gateway.dialects.twilio import Twilio
from tritone_gateway.dialects.wyoming import Wyoming
from tritone_gateway.listeners.uploads import Uploads
from tritone_gateway.settings import SherpaPreferences

fuzz = settings(
    max_examples=int(os.environ.get("TRITONE_TEST_EXAMPLES", 100)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

WORDS = """true false 0 25 16000 -1 ٣ a:2 a:1e999 : multi en 2pass online offline pcm mp3 h5
    linear16 mulaw opus json verbose_json srt word segment logprobs {"a":20} {"a":NaN} { a,b"""
TEXTS = st.sampled_from([*WORDS.split(), "", "\ud800", "9" * 5000]) | st.text(max_size=8)
VALUES = st.recursive(
    TEXTS
    | st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([8000, 10**400]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=3,
)
NUMBERS = st.sampled_from([0, 4, 8, 16, 16000, -4]) | st.integers(-(2**31), 2**31 - 1)
BINARY = st.builds(
    lambda numbers, rest: struct.pack(f"<{len(numbers)}i", *numbers) + rest,
    st.lists(NUMBERS, max_size=3),
    st.sampled_from([b"", bytes(4), bytes(8)]) | st.binary(max_size=20),
)
JUNK = st.text(max_size=10) | st.sampled_from(["[" * 100_000, '{"a":' * 50_000, "9" * 5000])


def frames(names, *usual):
    fields = st.dictionaries(st.sampled_from(names.split()), VALUES, max_size=3)
    messages = st.builds(
        lambda base, extra: json.dumps(base | extra), st.sampled_from(usual), fields
    )
    plain = st.sampled_from(["Done", *map(json.dumps, usual)])
    return st.lists(st.one_of(BINARY, messages, plain, JUNK), max_size=8)


def parameters(names):
    encodable = TEXTS.filter(lambda text: text != "\ud800")
    return st.lists(st.tuples(st.sampled_from(names.split()), encodable), max_size=5)


@st.composite
def speech(draw):
    """What a node may say: any text, with times or without."""
    events, texts = [], st.text("ab 你好，.'-<", max_size=12).map(str.strip)
    for segment in range(draw(st.integers(0, 2))):
        events += [Partial(0, segment, text) for text in draw(st.lists(texts, max_size=3))]
        text, time = draw(texts), draw(st.sampled_from([None, float(segment)]))
        reason = draw(st.sampled_from(["endpoint", "length", "idle", "finalize"]))
        words = tuple(Word(word, time, time) for word in text.split())
        tokens = tuple(Token(1, word, time) for word in text.split())
        events += [Final(0, segment, text, segment, segment + 1, None, reason, words, None, tokens)]
    return [*events, Progress(0, 9.0)]


def converse(dialect, frames, events):
    """Stands where the connection loop does, and checks what that relies on."""

    def answer(*events):
        replies = [reply for event in events for reply in dialect.encode(event)]
        for reply in replies:
            if isinstance(reply, Post):
                assert has_callback
                reply = dict(reply.message)
            assert (
                isinstance(reply, Close)
                or (json.dumps(reply) if isinstance(reply, dict) else reply).encode()
            )
        return any(isinstance(reply, Close) for reply in replies)

    is_open = has_callback = False
    try:
        for command in chain(dialect.greet(), chain.from_iterable(map(dialect.decode, frames))):
            if isinstance(command, Callback):
                assert not (has_callback or is_open)
                has_callback = True
            if isinstance(command, Start) and has_callback:
                answer(Ready("id"))
            if isinstance(command, Start | bytes | TrackAudio | Finalize | End):
                assert is_open != isinstance(command, Start)
                is_open = not isinstance(command, End)
            if isinstance(command, Finalize):
                answer(Finalized(command.id))
            if isinstance(command, Close) or (command == End() and answer(*events, Done(9.0))):
                return
    except TritoneError as error:
        assert not error.retryable
        answer(*events * is_open, error)


@fuzz
@given(st.lists(BINARY | st.just("Done") | JUNK, max_size=8), speech())
def test_sherpa(frames, events):
    converse(RootDialect(False, SherpaPreferences()), frames, events)


@fuzz
@given(
    st.booleans(),
    frames(
        "mode wav_name wav_format audio_fs hotwords itn svs_itn svs_lang is_speaking is_end",
        *({"mode": mode, "is_speaking": True} for mode in ("2pass", "online", "offline")),
        {"is_speaking": False, "wav_name": "h5"},
    ),
    speech(),
)
def test_funasr(offers_binary, frames, events):
    converse(RootDialect(offers_binary, SherpaPreferences()), ["{}", *frames], events)


@fuzz
@given(
    parameters("sample_rate channels redact replace hotwords itn tag callback other"),
    frames(
        "type id encoding sample_rate channels split_channels idle_ms language hotwords tag"
        " callback",
        *({"type": kind} for kind in ("start", "finalize", "end")),
    ),
    speech(),
)
def test_native(parameters, frames, events):
    converse(NativeDialect(Fields(parameters)), frames, events)


@fuzz
@given(
    parameters(
        "encoding sample_rate channels multichannel endpointing utterance_end_ms interim_results"
        " vad_events keywords keyterm language tag callback"
    ),
    frames("type", *({"type": kind} for kind in ("KeepAlive", "Finalize", "CloseStream"))),
    speech(),
)
def test_deepgram(parameters, frames, events):
    try:
        query = Query.parse(Fields(parameters))
        DeepgramRecording(Call("id", "now", query))  # which checks the options
    except TritoneError:
        query = replace(Query.parse(Fields()), interim_results=True, utterance_end_ms=1000)
    converse(DeepgramLive(Call("id", "now", query)), frames, events)
    recording = DeepgramRecording(Call("id", "now", query))
    (body,) = (piece for event in [*events, Done(9.0)] for piece in recording.encode(event))
    assert json.loads(body)["results"]["channels"]


def nested(names, depth):
    inner = nested(names, depth - 1) if depth else VALUES
    return st.dictionaries(st.sampled_from(names.split()), inner | VALUES, max_size=3)


SETTINGS = nested("format transcription turn_detection type rate language prompt keywords", 1)


@fuzz
@given(
    frames(
        "type session audio event_id",
        {"type": "input_audio_buffer.append", "audio": "AAAA"},
        *({"type": f"input_audio_buffer.{kind}"} for kind in ("commit", "clear")),
    ),
    SETTINGS,
    speech(),
)
def test_realtime(frames, settings, events):
    update = json.dumps({"type": "session.update", "session": {"audio": {"input": settings}}})
    converse(dialect := Realtime(Handshake()), [*frames[:4], update, *frames[4:]], events)
    assert all(reply.encode() for event in events for reply in dialect.encode(event))


@fuzz
@given(
    parameters("encoding sample_rate eot_threshold eot_timeout_ms keyterm language_hint redact"),
    frames(
        "type thresholds keyterms language_hints numerals",
        *({"type": kind} for kind in ("Configure", "ForceEndTurn", "CloseStream")),
    ),
    speech(),
)
def test_flux(parameters, frames, events):
    try:
        dialect = Flux(Handshake(Fields(parameters)))
    except TritoneError:
        dialect = Flux(Handshake())
    assert json.loads(*dialect.greet())["type"] == "Connected"
    converse(dialect, frames, events)


@fuzz
@given(
    frames(
        "type data",
        *({"type": kind} for kind in ("describe", "ping", "transcribe", "audio-stop")),
        {"type": "audio-chunk", "data": {"rate": 16_000, "width": 3, "channels": 1}},
    ),
    nested("rate width channels language name text", 0),
    speech(),
)
def test_wyoming(frames, data, events):
    asked = [json.dumps({"type": kind, "data": data}) for kind in ("transcribe", "audio-start")]
    messages = []
    for frame in [asked[0], *frames, asked[1]]:
        with contextlib.suppress(TritoneError):  # as the listener would refuse it
            messages.append(frame if isinstance(frame, bytes) else read_object(frame))
    converse(Wyoming(lambda: [ModelInfo(name="m", source="m")]), messages, events)


def twilio_event(name, usual, others):
    details = nested(" ".join([*usual, *others.split()]), 0).map(usual.__or__)
    return st.builds(lambda d: json.dumps({"event": name, name: d}), details | st.just(usual))


@fuzz
@given(
    nested("api_key tag callback partials redact replace hotwords endpoint_ms recording", 0),
    st.lists(
        twilio_event("start", {"tracks": ["inbound"]}, "callSid mediaFormat customParameters")
        | twilio_event("media", {"track": "outbound", "timestamp": "5", "payload": "AAAA"}, "")
        | twilio_event("dtmf", {"digit": "1"}, "track")
        | twilio_event("stop", {}, "callSid")
        | BINARY
        | JUNK,
        max_size=6,
    ),
    speech(),
)
def test_twilio(custom, frames, events):
    for parameters, first in [(custom, 1), ({}, 1), ({}, 0)]:
        details = {"tracks": ["outbound"], "customParameters": parameters}
        start = [json.dumps({"event": "start", "start": details})] * first
        converse(Twilio(Fields()), [*start, *frames], events)


@fuzz
@given(
    st.booleans(),
    st.lists(
        st.builds(Packet, st.sampled_from([0, 1, 3, 16, 18]) | st.integers(0, 255), BINARY),
        max_size=8,
    ),
    speech(),
)
def test_audiosocket(begins_well, packets, events):
    converse(AudioSocket(), [Packet(1, bytes(16))] * begins_well + packets, events)


@fuzz
@given(
    st.sampled_from(["json", "verbose_json", "text", "srt", "vtt"]),
    parameters("response_format stream language languages[] include[] timestamp_granularities[]"),
    speech(),
)
def test_openai(format, fields, events):
    with contextlib.suppress(TritoneError):
        dialect = OpenAiTranscription(Fields([("response_format", format), *fields]))
        assert [piece.encode() for event in [*events, Done(9.0)] for piece in dialect.encode(event)]


FORM = (
    b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nany\r\n'
    b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nRIFF\r\n--b--\r\n'
)


@fuzz
@given(
    st.integers(0, len(FORM)),
    st.integers(0, len(FORM)),
    st.binary(max_size=6) | st.sampled_from([b"\r\n", b'"', b"*=utf-8''%ff", b"*0*="]),
    st.sampled_from(
        ["boundary=b", "boundary=b; charset=rot13", "boundary=", "", "boundary=" + "b" * 999]
    ),
)
async def test_a_damaged_form(first, length, inserted, type_parameters):
    async def receive():
        return {"type": "http.request", "body": FORM[:first] + inserted + FORM[first + length :]}

    headers = [(b"content-type", f"multipart/form-data; {type_parameters}".encode())]
    try:
        async with Uploads(SharedCounter()).form(
            Request({"type": "http", "headers": headers}, receive)
        ) as form:
            assert form[1].size <= len(FORM)
    except TritoneError as error:
        assert error.code == "invalid_argument"


@fuzz
@given(st.text("abc 你好,", max_size=30).map(str.strip), st.sets(st.integers(0, 30)))
def test_deltas_of_a_growing_text_add_up_to_it(text, cuts):
    stable = StableText()
    deltas = [stable.advance(text[:cut].strip()) for cut in sorted(cuts)]
    assert "".join(deltas) + stable.rest(text) == "".join(units(text)) == text
