"""Riva's dialect as plain objects. NVIDIA's own classes write its requests and read its replies."""

import pytest

from tests.support.riva import opening, request, riva_client, transcripts
from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, EagerFinal, Final, Finalized, Partial, Ready, Word
from tritone_common.protocol.hotwords import Hotword
from tritone_common.protocol.models import ModelInfo
from tritone_gateway.dialects.interface import End, Finalize
from tritone_gateway.dialects.riva.messages import make
from tritone_gateway.dialects.riva.recognition import Recognize, StreamingRecognize

MODELS = [ModelInfo(name="bare", source="bare", punctuates=False)]


@pytest.fixture(scope="module")
def asr():
    return riva_client().proto.riva_asr_pb2


def take(dialect, *requests):
    return [
        each for one in requests for each in dialect.decode(memoryview(one.SerializeToString()))
    ]


def opened(**config):
    (start,) = take(dialect := StreamingRecognize(MODELS), opening(**config))
    return dialect, start


def results(asr, dialect, *events):
    replies = (reply.SerializeToString() for event in events for reply in dialect.encode(event))
    return [asr.StreamingRecognizeResponse.FromString(each).results[0] for each in replies]


def final(text, reason="endpoint", **fields):
    return Final(0, 0, text, 1.0, 2.0, reason=reason, **fields)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Request", "RecognizeRequest"),
        ("Response", "RecognizeResponse"),
        ("StreamingRequest", "StreamingRecognizeRequest"),
        ("StreamingResponse", "StreamingRecognizeResponse"),
        ("ModelsRequest", "RivaSpeechRecognitionConfigRequest"),
        ("ModelsResponse", "RivaSpeechRecognitionConfigResponse"),
    ],
)
def test_our_messages_are_nvidias(asr, ours, theirs):
    def fields(message, path=""):
        for each in message.fields:
            kind = each.TYPE_INT32 if each.enum_type else each.type
            yield path + each.name, each.number, kind, each.is_repeated
            if each.message_type:
                yield from fields(each.message_type, f"{path}{each.name}.")

    described, real = (set(fields(each.DESCRIPTOR)) for each in (make(ours), getattr(asr, theirs)))
    assert described <= real if ours.endswith("Response") else described == real


@pytest.mark.parametrize(
    ("config", "audio"),
    [
        ({"audio_channel_count": 2}, AudioFormat("s16le", 16_000, 2)),
        ({"encoding": 0, "sample_rate_hertz": 8_000}, AudioFormat("s16le", 8_000)),
        ({"encoding": 0, "sample_rate_hertz": 0}, AudioFormat("auto")),
        ({"sample_rate_hertz": 0}, AudioFormat("auto")),
        ({"encoding": "MULAW", "sample_rate_hertz": 0}, AudioFormat("mulaw", 8_000)),
        ({"encoding": "ALAW"}, AudioFormat("alaw", 16_000)),
        ({"encoding": "OGGOPUS"}, AudioFormat("auto")),
        (
            {"encoding": "FLAC", "enable_separate_recognition_per_channel": True},
            AudioFormat("auto", split_channels=True),
        ),
    ],
)
def test_encodings(config, audio):
    assert opened(**config)[1].audio == audio


def test_what_is_applied_is_not_reported():
    dialect, start = opened(
        interim_results=True,
        language_code="multi",
        max_alternatives=1,
        speech_contexts=[
            {"phrases": ["a"]},
            {"phrases": ["b"], "boost": 4},
            {"phrases": ["c"], "boost": 60},
        ],
        diarization_config={"enable_speaker_diarization": True, "max_speaker_count": 2},
        endpointing_config={"stop_history": 320, "stop_history_eou": 160, "start_history": -1},
        custom_configuration={"redact": "pci,ssn"},
    )
    options = start.options
    assert options.hotwords == (Hotword("a"), Hotword("b"), Hotword("c", 3))
    assert (options.language, options.itn, options.redact) == ("auto", True, ("pci", "ssn"))
    assert (options.endpoint_ms, options.eager_ms, options.max_speakers) == (320, 160, 2)
    assert options.speakers and options.partials and not dialect.unsupported
    assert not opened(verbatim_transcripts=True)[1].options.itn


def test_the_rest_is_reported_and_logged_without_the_callers_text(caplog):
    caplog.set_level("INFO", "tritone_gateway")
    dialect, start = opened(
        max_alternatives=3,
        enable_automatic_punctuation=True,
        profanity_filter=True,
        speech_contexts=[{"phrases": ["a"], "boost": -5}],
        endpointing_config={"stop_history": 10, "stop_history_eou": 5, "stop_threshold": 0.9},
        custom_configuration={"private": "1", "not\nplain": "1"},
    )
    take(dialect, request(runtime_config={"force_eou": "yes", "private": "1"}))
    for event in Ready("id", {"model": "bare"}, ("itn", "speakers")), final("Ja", language="de"):
        list(dialect.encode(event))
    assert (start.options.endpoint_ms, start.options.hotwords) == (200, ())
    assert sorted(dialect.unsupported) == [
        "custom_configuration",
        "custom_configuration[private]",
        "diarization_config",
        "enable_automatic_punctuation",
        "endpointing_config.stop_history",
        "endpointing_config.stop_history_eou",
        "endpointing_config.stop_threshold",
        "max_alternatives",
        "profanity_filter",
        "runtime_config[force_eou]",
        "runtime_config[private]",
        "speech_contexts.boost",
        "verbatim_transcripts",
    ]
    logged = str([record.fields for record in caplog.records])
    assert "max_alternatives" in logged and "private" not in logged
    take(dialect, request(runtime_config={f"key{n}": "" for n in range(99)}))
    assert len(dialect.unsupported) == 32


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        (lambda: [request(audio_content=b"ab")], "streaming_config must be in the first"),
        (lambda: [opening(), opening()], "streaming_config must be in the first"),
        (lambda: [opening(encoding=7)], "encoding must be"),
        (lambda: [opening(sample_rate_hertz=-1)], "sample_rate must be"),
        (lambda: [opening(custom_configuration={"redact": "cards"})], "redact must be"),
        (lambda: [opening(speech_contexts=[{"phrases": ["a"] * 400_000}])], "1 MiB besides audio"),
        (lambda: [opening(), request(audio_content=bytes(17 << 20))], "at most 16 MiB"),
        (lambda: [opening(), request(id={"value": "a" * 2_000})], "id may have at most"),
    ],
)
def test_mistakes(requests, cause):
    with pytest.raises(TritoneError, match=cause):
        take(StreamingRecognize(MODELS), *requests())


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ('He said, "No, Mr. Li!"', "He said No Mr Li"),
        ("It's $1,200.50, or 5%: at 10:30.", "It's $1,200.50 or 5% at 10:30"),
        ("Write to a.b@example.com. [PCI].", "Write to a.b@example.com [PCI]"),
        ("你好，是12，34。", "你好是12 34"),
        ("¿Qué? Damn.", "Qué ****"),
    ],
)
def test_punctuation_is_off_unless_asked_for(asr, said, written):
    dialect, _ = opened(profanity_filter=True, enable_word_time_offsets=True)
    partial, last = results(asr, dialect, Partial(0, 0, said), final(said))
    assert transcripts([partial, last]) == [written, written]
    assert "".join(e.word for e in last.alternatives[0].words).replace(" ", "") == "".join(
        written.split()
    )
    dialect, _ = opened(enable_automatic_punctuation=True)
    assert transcripts(results(asr, dialect, final(said))) == [said]


def test_a_turn(asr):
    dialect, _ = opened(diarization_config={"enable_speaker_diarization": True})
    words = (Word("one", 1.0, 1.25, 0.5), Word("two", 1.5, 2.0, 1.0))
    events = [Partial(0, 0, "one", 1.0, 1.5), EagerFinal(0, 0, "one two", 1.0, 2.0)]
    events += [final("one two", words=words, speaker=0), final(""), Partial(0, 2, "uh"), final("")]
    got = results(asr, dialect, *events)
    assert transcripts(got) == ["one", "one two", "one two", " uh", ""]
    assert [(e.is_final, e.stability, e.audio_processed) for e in got[:4]] == [
        (False, 0, 1.5),
        (False, 1, 2),
        (True, 0, 2),
        (False, 0, 2),
    ]
    best = got[2].alternatives[0]
    timed = [(e.start_time, e.end_time, e.speaker_tag) for e in best.words]
    assert (timed, best.confidence) == ([(1000, 1250, 1), (1500, 2000, 1)], 0.75)


def test_every_force_eou_gets_one_final(asr):
    dialect, _ = opened()
    forced = request(audio_content=b"ab", runtime_config={"force_eou": "true"})
    assert take(dialect, forced) == [b"ab", Finalize()]
    assert take(dialect, request(runtime_config={"force_eou": "false"})) == []
    events = [final("one", "finalize"), Finalized(), final("", "finalize"), Finalized()]
    got = results(asr, dialect, *events)
    assert transcripts(got) == ["one", ""] and all(each.is_final for each in got)
    assert list(dialect.decode(None)) == [End()]


def test_a_recording(asr):
    audio = bytes(range(256)) * 8_000
    asked = asr.RecognizeRequest(audio=audio, id={"value": "mine"})
    start, *pieces, end = take(dialect := Recognize(MODELS), asked)
    assert (start.options.recording, b"".join(pieces), end) == (True, audio, End())
    events = [final("one"), final(""), Final(1, 0, "two", 3.0, 4.0), Done(5.0)]
    reply, _ = (each for event in events for each in dialect.encode(event))
    response = asr.RecognizeResponse.FromString(reply.SerializeToString())
    assert (transcripts(response.results), response.id.value) == (["one", " two"], "mine")
    assert [each.channel_tag for each in response.results] == [1, 2]
    assert not response.results[0].alternatives[0].words
