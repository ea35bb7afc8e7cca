"""Frames and events in, frames out: the rules of each protocol, with no server."""

import json
import struct
from urllib.parse import parse_qsl

import pytest
from starlette.requests import Request

from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final, Finalized, Partial, Word
from tritone_common.protocol.hotwords import Hotword
from tritone_common.session.interface import Progress, Start
from tritone_gateway.dialects.deepgram.live import DeepgramLive
from tritone_gateway.dialects.deepgram.query import LEAST_ENDPOINT_MS, Query
from tritone_gateway.dialects.deepgram.results import Call
from tritone_gateway.dialects.funasr.runtime import FunAsr
from tritone_gateway.dialects.interface import End, Fields
from tritone_gateway.dialects.openai.transcription import OpenAiTranscription
from tritone_gateway.dialects.root import RootDialect
from tritone_gateway.dialects.text import MAX_TRANSCRIPT_CHARACTERS, Transcript
from tritone_gateway.listeners import uploads
from tritone_gateway.settings import SherpaPreferences

AUDIO = struct.pack("<4f", 0.1, -0.2, 0.3, 0.0)
END = '{"is_speaking": false}'


def root(*frames, binary=False):
    dialect = RootDialect(binary, SherpaPreferences())
    return dialect, [command for frame in frames for command in dialect.decode(frame)]


def deepgram(query):
    return DeepgramLive(Call("id", "now", Query.parse(Fields(parse_qsl(query)))))


def replies(dialect, *events):
    frames = [frame for event in events for frame in dialect.encode(event)]
    return [json.loads(frame) for frame in frames if isinstance(frame, str)]


def final(text, segment=0, start=0.0, end=1.0, **fields):
    return Final(0, segment, text, start, end, **fields)


def partials(*texts, segment=0):
    return [Partial(0, segment, text) for text in texts]


@pytest.mark.parametrize(
    ("frame", "name", "audio"),
    [
        (AUDIO, "sherpa-streaming", AUDIO),
        (bytes(64), "sherpa-streaming", bytes(64)),
        (AUDIO[:7], "sherpa-streaming", AUDIO[:7]),
        (fading := struct.pack("<3f", 4e-39, 2e-39, 1e-39), "sherpa-streaming", fading),
        ("Done", "sherpa-streaming", b""),
        (struct.pack("<ii", 8000, 64) + AUDIO, "sherpa-offline", AUDIO),
        (struct.pack("<ii", 8000, 64) + bytes(16), "sherpa-offline", bytes(16)),
        (struct.pack("<ii", 16000, 0), "sherpa-offline", b""),
        (struct.pack("<i", 64000), "sherpa-offline", b""),
        (struct.pack("<i", 64000) + AUDIO, "sherpa-offline", AUDIO),
        (" {}", "funasr", b""),
    ],
)
def test_the_first_message_tells_the_protocol(frame, name, audio):
    dialect, commands = root(b"", frame)
    assert dialect.name == name
    assert b"".join(each for each in commands if isinstance(each, bytes)) == audio


def test_sherpa_does_not_count_empty_segments():
    dialect, _ = root(AUDIO)
    events = [final("", 0), final("One.", 1), final("Two.", 2, reason="end"), Done(3)]
    seen = [(each["segment"], each["text"], each["is_eof"]) for each in replies(dialect, *events)]
    assert seen == [(0, "", False), (0, "One.", False), (1, "Two.", True)]


def test_sherpa_shows_sensevoice_tags():
    dialect, _ = root(struct.pack("<ii", 16000, 0))
    tagged = final("好", language="zh", tags={"emotion": "HAPPY", "event": "Speech"})
    (reply,) = replies(dialect, tagged, Done(1))
    assert [reply[key] for key in ("lang", "emotion", "event")] == [
        "<|zh|>",
        "<|HAPPY|>",
        "<|Speech|>",
    ]


@pytest.mark.parametrize("frames", [[AUDIO], ["{}", AUDIO]])
def test_the_last_words_come_before_an_error(frames):
    dialect, _ = root(*frames)
    events = final("Last.", reason="end"), TritoneError("shutting_down", "bye")
    assert replies(dialect, *events)[0]["text"] == "Last."


def test_funasr_2pass_sends_stable_deltas_and_replaces_them():
    dialect, _ = root("{}", AUDIO, '{"is_speaking": false, "is_end": true}')
    events = [
        *partials("I scream.", "Ice cream is", "Ice cream is go"),
        final("Ice cream is good."),
    ]
    events += [*partials("uh so", "uh so the", segment=1), final("", 1)]
    *earlier, last = replies(dialect, *events, final("Yes.", 2, reason="end"), Done(3))
    assert [(each["mode"], each["text"], each["is_final"]) for each in earlier] == [
        ("2pass-online", "Ice cream is", False),
        ("2pass-offline", "Ice cream is good.", False),
        ("2pass-online", " uh so", False),
        ("2pass-offline", "", False),
    ]
    assert (last["text"], last["is_final"], last["is_end"]) == (" Yes.", True, True)


@pytest.mark.parametrize(
    ("texts", "last", "appended"),
    [
        (["今天", "今天天", "今天天气"], "今天天气很好。", "今天天气很好。今天天气很好。"),
        (
            ["a lot of", "a lot of rain"],
            "Allot of rain fell.",
            "a lot of rain fell. a lot of rain fell.",
        ),
        (["of rain", "of rain fell"], "A lot of rain fell.", "of rain fell. of rain fell."),
    ],
)
def test_funasr_online_repeats_nothing_when_the_model_revises(texts, last, appended):
    dialect, _ = root('{"mode": "online"}', AUDIO)
    events = [*partials(*texts), final(last), *partials(*texts, segment=1), final(last, 1)]
    assert "".join(each["text"] for each in replies(dialect, *events)) == appended


def test_funasr_times_each_character_and_word():
    dialect, _ = root('{"mode": "offline"}', AUDIO)
    words = Word("你好，", 0.1, 0.5), Word("Tom。", 0.6, 0.9)
    (reply,) = replies(dialect, final("你好，Tom。", words=words), Done(1))
    assert reply["timestamp"] == "[[100,300],[300,500],[600,900]]"
    clauses = [(each["text_seg"], each["punc"], each["end"]) for each in reply["stamp_sents"]]
    assert clauses == [("你 好", "，", 500), ("Tom", "。", 900)]


@pytest.mark.parametrize(("text", "has_times"), [("I do know", True), ("I don't know", False)])
def test_funasr_page_gets_only_times_that_it_can_count(text, has_times):
    dialect, _ = root('{"wav_name": "h5"}', AUDIO)
    (reply,) = replies(dialect, final(text, words=tuple(Word(w, 0, 1) for w in text.split())))
    assert ("timestamp" in reply) == has_times


def test_funasr_answers_a_repeated_end_once_and_takes_another_utterance():
    dialect, _ = root("{}", AUDIO, END)
    replies(dialect, Done(1))
    assert not list(dialect.decode(END))
    assert not list(dialect.decode('{"is_speaking": true, "audio_fs": 8000}'))
    start, end = dialect.decode(END)
    assert (start.audio.sample_rate, end) == (8000, End())


@pytest.mark.parametrize(("binary", "is_offline"), [(False, True), (True, False)])
def test_funasr_without_a_mode(binary, is_offline):
    _, (start, _) = root('{"chunk_interval": 10}', AUDIO, binary=binary)
    assert start.options.recording == is_offline


@pytest.mark.parametrize(
    ("given", "hotwords"),
    [
        ("", []),
        ("阿里巴巴 达摩院", [Hotword("阿里巴巴"), Hotword("达摩院")]),
        ("New York,Triton", [Hotword("New York"), Hotword("Triton")]),
        (
            '{"a": 40, "b": 9000, "c": -5}',
            [Hotword("a", 2), Hotword("b", 10)],
        ),
    ],
)
def test_funasr_hotwords(given, hotwords):
    _, (start, _) = root(json.dumps({"hotwords": given}), AUDIO)
    assert start.options.hotwords == tuple(hotwords)


def test_one_reply_has_a_limit():
    transcript = Transcript()
    transcript.add(final("x" * MAX_TRANSCRIPT_CHARACTERS))
    with pytest.raises(TritoneError, match="too_large"):
        transcript.add(final("x"))


def test_deepgram_settings():
    query = (
        "encoding=mulaw&endpointing=25&keyterm=a+b&keywords=c:2&keywords=d:-1&language=multi&new=1"
    )
    start, _ = deepgram(query).decode(AUDIO)
    assert isinstance(start, Start)
    assert (start.audio.encoding, start.audio.sample_rate) == ("mulaw", 8000)
    assert (start.options.endpoint_ms, start.options.language) == (LEAST_ENDPOINT_MS, "auto")
    assert start.options.hotwords == (Hotword("a b"), Hotword("c", 2))


def test_deepgram_interims_cover_the_span_that_the_final_fixes():
    events = final("One.", end=1.0), Partial(0, 1, "Two and", 2.0, 3.0), final("Two.", 1, 2.0, 3.5)
    _, interim, fixed = replies(deepgram("interim_results=true"), *events)
    assert (interim["start"], interim["duration"], interim["is_final"]) == (1.0, 2.0, False)
    assert (fixed["start"], fixed["duration"], fixed["speech_final"]) == (1.0, 2.5, True)
    assert [word["end"] for word in interim["channel"]["alternatives"][0]["words"]] == [2.5, 3.0]


def test_deepgram_answers_each_finalize_once_for_each_channel():
    dialect = deepgram("encoding=linear16&channels=2&multichannel=true")
    answers = replies(dialect, final("Hi.", reason="finalize"), Finalized(), Finalized())
    assert [each["channel_index"] for each in answers] == [[0, 2], [1, 2]] * 2
    assert all(each["from_finalize"] for each in answers)


def test_deepgram_ends_an_utterance_only_after_its_pause():
    dialect = deepgram("utterance_end_ms=2000")
    replies(dialect, final("One."))
    assert not replies(dialect, Progress(0, 2.0))
    ended = {"type": "UtteranceEnd", "channel": [0, 1], "last_word_end": 1.0}
    assert replies(dialect, Progress(0, 2.7), Progress(0, 9.0)) == [ended]


def test_deepgram_ends_a_turn_that_was_cut_for_length():
    cut, ended = replies(deepgram(""), final("On and on", reason="length"), Progress(0, 3.0))
    assert (cut["speech_final"], ended["speech_final"]) == (False, True)


def test_openai_has_numbers_where_the_model_has_no_times():
    fields = [("response_format", "verbose_json"), ("timestamp_granularities[]", "word")]
    dialect = OpenAiTranscription(Fields(fields))
    (body,) = replies(
        dialect, final("你好", words=(Word("你"), Word("好")), language="zh"), Done(1)
    )
    assert [(word["start"], word["end"]) for word in body["words"]] == [(0, 0.5), (0.5, 1)]
    assert (body["language"], "segments" in body) == ("chinese", False)


async def test_uploads_share_a_limit_and_give_their_room_back(monkeypatch):
    def request(size):
        async def receive():
            return {"type": "http.request", "body": bytes(size)}

        return Request({"type": "http", "headers": []}, receive)

    monkeypatch.setattr("tritone_gateway.recordings.MAX_UPLOAD_BYTES", 100)
    monkeypatch.setattr(uploads, "MAX_WAITING_BYTES", 150)
    waiting = uploads.Uploads(SharedCounter())
    async with waiting.body(request(100)):
        for size, code in [(101, "too_large"), (51, "overloaded")]:
            with pytest.raises(TritoneError, match=code):
                await waiting.body(request(size)).__aenter__()
        async with waiting.body(request(50)) as file:
            await file.seek(0)
            assert await file.read() == bytes(50)


@pytest.mark.parametrize("name", ["model", "wav_name", "wav_format", "svs_lang", "redact"])
def test_funasr_has_a_limit_on_every_setting(name):
    with pytest.raises(TritoneError, match=f"{name} may have at most 1,024"):
        list(FunAsr(False).decode(json.dumps({name: " " * 1025})))


@pytest.mark.parametrize("name", ["model", "language", "languages[]", "keywords[]", "redact"])
def test_a_form_has_a_limit_on_every_setting(name):
    with pytest.raises(TritoneError, match="may have at most 1,024"):
        OpenAiTranscription(Fields([(name, " " * 1025)]))


def test_funasrs_error_comes_with_the_text_that_was_held():
    list((dialect := FunAsr(False)).decode('{"mode": "offline"}'))
    list(dialect.decode(AUDIO))
    events = [Final(0, 0, "So far", 0, 1), TritoneError("shutting_down", "bye")]
    [reply] = [json.loads(reply) for event in events for reply in dialect.encode(event)]
    assert (reply["text"], reply["error"]) == ("So far", "shutting_down: bye")


def test_openais_json_names_the_languages():
    dialect = OpenAiTranscription(Fields())
    finals = [Final(0, 0, "a", 0, 1, language) for language in ("de", None, "en", "de")]
    [body] = [piece for event in [*finals, Done(1)] for piece in dialect.encode(event)]
    assert json.loads(body)["languages"] == [{"code": "de"}, {"code": "en"}]
