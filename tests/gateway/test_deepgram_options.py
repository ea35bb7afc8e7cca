"""Each of Deepgram's parameters is applied, refused, or named in a warning."""

import json
from dataclasses import replace
from urllib.parse import parse_qsl

import av
import numpy as np
import pytest

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final, Ready, Word
from tritone_common.protocol.models import ModelInfo
from tritone_gateway.dialects.deepgram import ENDPOINTS
from tritone_gateway.dialects.deepgram.query import Query
from tritone_gateway.dialects.interface import Fields, Handshake

LIVE, RECORDED = (each for each in ENDPOINTS if each.path == "/v1/listen")
READY = Ready("id", {"model": "m"})


def opened(endpoint, query):
    return endpoint.open(
        Handshake(Fields(parse_qsl(query)), models=[ModelInfo(name="m", source="m")])
    )


def said(text, start, speaker=None):
    words = tuple(Word(w, start + n / 2, start + n / 2 + 0.4) for n, w in enumerate(text.split()))
    return Final(0, 0, text, start, words[-1].end, "en", words=words, speaker=speaker)


def replies(endpoint, query, *events, ready=READY):
    dialect = opened(endpoint, query)
    texts = (text for event in (ready, *events, Done(9)) for text in dialect.encode(event))
    return [json.loads(text) for text in texts if isinstance(text, str)]


def warned(metadata):
    return [each["parameter"] for each in metadata.get("warnings", [])]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("model=nova-3&punctuate=true&filler_words=false&utterances=true&api_key=k", []),
        (
            "summarize=v2&search=a&search=b&interim_results=true",
            ["summarize", "search", "interim_results"],
        ),
        ("punctuate=false", ["punctuate"]),
        ("diarize=maybe&utterances=true&utt_split=long", ["diarize", "utt_split"]),
        ("keywords=a:-2", ["keywords"]),
    ],
)
def test_a_recording_names_what_was_not_applied(query, names):
    [reply] = replies(RECORDED, query)
    assert warned(reply["metadata"]) == names


def test_replace_gives_pairs_or_is_refused():
    query = Query.parse(Fields(parse_qsl("replace=try tone:Tritone&replace=um&replace=noon:12:00")))
    assert query.options["replace"] == [("try tone", "Tritone"), ("um", ""), ("noon", "12:00")]
    assert query.ignored == {}
    with pytest.raises(TritoneError, match="replace must be"):
        opened(LIVE, "replace=:x")


def test_a_live_stream_does_too():
    query = "diarize=true&utterances=true&endpointing=25&profanity_filter=true"
    german = replace(said("Hallo", 0), language="de")
    result, metadata = replies(LIVE, query, german, ready=replace(READY, unsupported=("speakers",)))
    expected = ["utterances", "endpointing", "diarize", "profanity_filter"]
    assert warned(result["metadata"]) == warned(metadata) == expected


def test_a_recording_gives_its_tags_back():
    [reply] = replies(RECORDED, "tag=a&tag=b")
    assert reply["metadata"]["tags"] == ["a", "b"] and "warnings" not in reply["metadata"]
    assert opened(RECORDED, "tag=a&tag=b").start.tag == "a"


@pytest.mark.parametrize("endpoint", [LIVE, RECORDED])
@pytest.mark.parametrize("query", ["tag=" + "a" * 257, "redact=pii", "redact=pci&redact=phi"])
def test_what_would_do_harm_if_ignored_is_refused(endpoint, query):
    with pytest.raises(TritoneError, match=query.partition("=")[0]):
        opened(endpoint, query)


@pytest.mark.parametrize(
    ("value", "classes"),
    [("true", ("numbers",)), ("false", ()), ("PCI&redact=ssn", ("pci", "ssn"))],
)
def test_redact(value, classes):
    assert opened(RECORDED, f"redact={value}").start.options.redact == classes


def test_profanity_is_masked_everywhere():
    final = said("Oh shit, the class is fucking hard.", 0)
    [reply] = replies(RECORDED, "profanity_filter=true&utterances=true&paragraphs=true", final)
    [best] = reply["results"]["channels"][0]["alternatives"]
    assert best["transcript"] == "Oh ****, the class is **** hard."
    assert (best["words"][1]["word"], best["words"][1]["punctuated_word"]) == ("****", "****,")
    assert "shit" not in json.dumps(reply)


def test_utterances_and_paragraphs_follow_speakers_and_pauses():
    finals = [said("Hi, Mr. Lee. Sit down.", 0, 0), said("Please.", 3.5, 0), said("Thanks.", 4, 1)]
    [reply] = replies(RECORDED, "diarize=true&utterances=true&paragraphs=true", *finals)
    assert [(each["speaker"], each["transcript"]) for each in reply["results"]["utterances"]] == [
        (0, "Hi, Mr. Lee. Sit down."),
        (0, "Please."),
        (1, "Thanks."),
    ]
    passages = reply["results"]["channels"][0]["alternatives"][0]["paragraphs"]
    assert (
        passages["transcript"]
        == "\nSpeaker 0: Hi, Mr. Lee. Sit down. Please.\n\nSpeaker 1: Thanks."
    )
    first = passages["paragraphs"][0]
    assert [each["text"] for each in first["sentences"]] == ["Hi, Mr. Lee.", "Sit down.", "Please."]
    assert (first["num_words"], first["start"], first["end"]) == (6, 0, 3.9)


@pytest.mark.parametrize(
    ("sent", "asked"), [("mono", 1), ("stereo", 2), ("stereo", 1), ("mono", 2)]
)
def test_raw_opus_packets_are_decoded_frame_by_frame(sent, asked):
    encoder = av.AudioCodecContext.create("libopus", "w")
    encoder.sample_rate, encoder.layout, encoder.format = 16_000, sent, "flt"
    tone = np.repeat(
        np.sin(np.arange(16_000, dtype=np.float32) / 5) / 2, len(encoder.layout.channels)
    )
    frame = av.AudioFrame.from_ndarray(tone[None], "flt", sent)
    frame.sample_rate = 16_000
    dialect = opened(LIVE, f"encoding=opus&sample_rate=16000&channels={asked}")
    assert not list(dialect.decode('{"type": "KeepAlive"}'))
    start, *audio = (
        out for packet in encoder.encode(frame) for out in dialect.decode(bytes(packet))
    )
    samples = np.frombuffer(b"".join(audio), np.float32).reshape(-1, start.audio.channels)
    assert (start.audio.channels, len(samples)) == (asked, start.audio.sample_rate)
    assert samples[2000:].std(axis=0) == pytest.approx(0.35, abs=0.03)
    with pytest.raises(TritoneError, match="one Opus packet"):
        list(dialect.decode(b"\x03"))


@pytest.mark.parametrize("head", [b"OggS\0\2", b"Og", b"\x1a\x45\xdf\xa3\x9f"])
def test_a_container_may_still_be_called_opus(head):
    start, audio = opened(LIVE, "encoding=opus").decode(head)
    assert (start.audio.encoding, audio) == ("auto", head)
