"""The three stages together, on Whisper tiny, without Triton."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest

from tests.support.audio import CLIP_SENTENCES, RATE, plain, read, silence
from tests.support.engine import Pipeline, load
from tests.support.servers import MODELS, TINY, wait_until
from tritone.engine.audio.span import Span
from tritone.engine.stages.detokenizer import TRANSCRIPT_BYTES
from tritone.engine.stages.messages import Envelope, Hypotheses
from tritone.engine.stages.requests import Chunk
from tritone.engine.stages.splitting import split_at_switches
from tritone.engine.stages.streams import IDLE_SECONDS
from tritone.engine.types import Hypothesis, Switch, Token
from tritone_common.protocol.hotwords import Hotword
from tritone_common.protocol.options import Options
from tritone_common.transcript.written import joined_numbers

pytestmark = pytest.mark.models

CLIP = read()
NOTHING = silence(0)


@pytest.fixture
def pipeline():
    return Pipeline(load(TINY), max_streams=2)


def start(stream, samples=NOTHING, **parameters):
    return Chunk(samples, parameters, stream, start=True, end=False)


def more(stream, samples=NOTHING, end=False, **parameters):
    return Chunk(samples, parameters, stream, start=False, end=end)


def finals(*results):
    return [event for result in results for event in result["events"] if event["type"] == "final"]


def test_an_error_sticks_until_the_end_and_spares_the_batch(pipeline):
    pipeline.process(start(1), start(2))
    bad, good = pipeline.process(more(1, silence(1) + np.nan), more(2, CLIP, end=True))
    assert bad.error == "invalid_argument: the audio holds NaN or infinite samples"
    assert plain(good.transcript.decode()) == plain(" ".join(CLIP_SENTENCES))
    assert pipeline.process(more(1, CLIP))[0].error == bad.error
    assert pipeline.process(more(1, end=True))[0].error == bad.error
    assert pipeline.result(start(1))["streams"] == 1


def test_a_full_node_refuses_streams_but_not_probes_or_recordings(pipeline):
    errors = [reply.error for reply in pipeline.process(start(1), start(2), start(3))]
    assert errors == [None, None, "overloaded: the node is at its limit of 2 streams"]
    assert pipeline.result(Chunk(NOTHING, {"probe": True}, 4))["streams"] == 2
    assert pipeline.result(Chunk(NOTHING)) == {"events": []}
    pipeline.result(more(1, end=True))
    assert pipeline.result(start(3))["streams"] == 2


def test_abandoned_streams_expire_in_every_stage(pipeline):
    for round_ in range(4):  # more streams than any stage has room for
        pipeline.result(start(2 * round_))
        assert pipeline.result(start(2 * round_ + 1))["streams"] == 2
        pipeline.now += IDLE_SECONDS + 1
    assert pipeline.process(more(0))[0].error.startswith("expired: ")


def test_a_resumed_stream_keeps_the_clock_and_the_numbers(pipeline):
    first = pipeline.result(start(1, CLIP[: 5 * RATE]))
    point = first["resume"]
    assert (point["segment"], point["language"]) == (1, "en")
    audio = np.concatenate([*(CLIP[slice(*r)] for r in point["earlier"]), CLIP[point["sample"] :]])
    [replayed] = finals(pipeline.result(Chunk(audio, {"resume": point, "earlier": True}, 2)))
    [original] = finals(pipeline.result(more(1, CLIP[5 * RATE :], end=True)))
    assert (replayed["segment"], replayed["text"]) == (1, CLIP_SENTENCES[1])
    assert replayed == original


@pytest.mark.parametrize("resumes", [False, True])
def test_a_final_read_ahead_equals_one_read_afresh(pipeline, monkeypatch, resumes):
    hesitant = np.concatenate([CLIP[: int(3.55 * RATE)], CLIP[int(4.05 * RATE) :]])
    audio, parameters = (hesitant, {"endpoint_ms": 750}) if resumes else (CLIP, {})
    audio = np.concatenate([audio, silence(0.5)])
    expected = finals(pipeline.result(Chunk(audio, parameters, 1)))
    model, finals_read = load(TINY).model, []
    monkeypatch.setattr(
        model,
        "decode",
        lambda each, read=model.decode: finals_read.append(each[0].final) or read(each),
    )
    results, sent = [pipeline.result(start(2, **parameters))], 0
    while sent < len(audio):
        before, count = len(finals_read), results[-1]["next_samples"]
        results.append(pipeline.result(more(2, audio[sent : sent + count])))
        assert not finals(results[-1]) or len(finals_read) == before
        sent += count
    assert finals(*results) == expected
    assert (len(expected), sum(finals_read)) == (1 if resumes else 2, 2)


def test_bulk_work_gives_the_same_finals_and_holds_the_resume_point(pipeline):
    expected = finals(pipeline.result(Chunk(CLIP, {}, 1)))
    first = pipeline.result(start(2, CLIP, background=True))
    assert first["credit"]["poll_after"] > 0
    assert (first["events"], first["resume"]["sample"]) == ([], 0)
    pipeline.run_queues()
    last = pipeline.result(more(2, background=True))
    assert finals(last) == expected
    assert (last["credit"]["poll_after"], last["resume"]["segment"]) == (None, 2)


def test_no_request_waits_for_bulk_work(pipeline):
    pipeline.process(start(1, CLIP, background=True), start(2, CLIP, background=True))
    assert pipeline.result(more(1))["credit"]["poll_after"] > 0
    assert pipeline.result(more(1, end=True, discard=True))["events"] == []
    assert "finals are still owed" in pipeline.process(more(2, end=True))[0].error


def test_segments_can_be_found_without_being_read(pipeline):
    read_, found = (
        finals(pipeline.result(Chunk(CLIP, {"recognize": wanted}, 1))) for wanted in (True, False)
    )
    assert [final["samples"] for final in found] == [final["samples"] for final in read_]
    assert [final["text"] for final in found] == ["", ""]


def test_the_resume_point_stays_before_a_final_that_is_held_back(pipeline, monkeypatch):
    monkeypatch.setattr(joined_numbers.digit_strings, "ends_in_a_number", lambda text: True)
    audio = np.concatenate([CLIP[: 7 * RATE // 2], np.zeros(3 * RATE, np.float32)])
    held = pipeline.result(start(1, audio, recording=True, itn=True))
    assert not finals(held) and held["resume"]["sample"] == 0
    assert len(finals(pipeline.result(more(1, end=True)))) == 1


def test_a_fault_in_the_model_fails_only_the_stream_that_caused_it(pipeline, monkeypatch):
    opening, rest = CLIP[: 2 * RATE], CLIP[2 * RATE :]
    expected = finals(pipeline.result(Chunk(CLIP, {}, 1)))
    model = load(TINY).model

    def read(segments, read=model.decode):
        if any(len(segment.frames) > 600 for segment in segments):
            raise MemoryError
        return read(segments)

    monkeypatch.setattr(model, "decode", read)
    pipeline.process(start(1, vad=False, partials=False), start(2, opening))
    bad, good = pipeline.process(more(1, CLIP, end=True), more(2, rest, end=True))
    assert bad.error.startswith("internal: the node failed with MemoryError")
    assert finals(json.loads(good.result)) == expected


def test_the_stable_part_of_partials_begins_their_final(pipeline):
    events = pipeline.result(start(1, itn=True, replace='[["this is", "here comes"]]'))["events"]
    for piece in np.array_split(np.append(CLIP, silence(1)), 22):
        pipeline.now += 1
        events += pipeline.result(more(1, piece))["events"]
    texts = [final["text"] for final in finals({"events": events})]
    stable = [(e["segment"], e["text"][: e["stable"]]) for e in events if e.get("stable")]
    assert all(texts[segment].startswith(text) for segment, text in stable)
    assert {segment for segment, _ in stable} == {0, 1}
    assert any("here comes" in text for _, text in stable)


@pytest.mark.parametrize("polls", [True, False])
def test_no_transcript_is_kept_for_a_caller_that_reads_only_events(pipeline, polls):
    pipeline.process(start(1, polls=polls))
    [reply] = pipeline.process(more(1, CLIP, end=True))
    assert b"synthetic" in reply.result
    assert bool(reply.transcript) != polls


def test_the_transcript_keeps_its_last_16_kb(pipeline):
    tokens = [Token(token.id) for token in load(TINY).read(CLIP).tokens]
    segments = [(Span(n, 0, 1, 0, 1, "endpoint"), Hypothesis(tokens)) for n in range(400)]
    message = Hypotheses(Envelope(1, options=Options()), segments)
    [reply] = pipeline.detokenizer.process([message])
    assert len(reply.transcript) == TRANSCRIPT_BYTES
    assert reply.transcript.endswith(b"still speaking.")


LONG_LIST = [f"phrase number {n}" for n in range(200)]


def test_a_long_list_is_spelled_once_and_holds_up_nobody_else(pipeline, monkeypatch):
    hotword_tokenizer, may_finish, spelled = (
        load(TINY).model._hotword_tokenizer,
        threading.Event(),
        [],
    )

    def build(*arguments, build=hotword_tokenizer._build):
        spelled.append(threading.current_thread().name)
        assert may_finish.wait(60)
        return build(*arguments)

    monkeypatch.setattr(hotword_tokenizer, "_build", build)
    assert pipeline.result(start(1, hotwords=LONG_LIST))["credit"]["samples"] == 0
    assert len(finals(pipeline.result(Chunk(CLIP, {}, 2)))) == 2
    may_finish.set()
    wait_until(lambda: pipeline.result(more(1))["credit"]["samples"], 60, "the spelling")
    assert pipeline.result(start(2, hotwords=LONG_LIST))["credit"]["samples"]
    assert len(finals(pipeline.result(more(1, CLIP, end=True)))) == 2
    assert spelled == ["hotwords_0"]


def test_a_clip_with_a_long_list_waits_for_it_and_applies_it(pipeline):
    wanted = Hotword("Synthetic Voice", 3)
    with_list = finals(pipeline.result(Chunk(CLIP, {"hotwords": [*LONG_LIST, wanted]})))
    assert "Synthetic Voice" in with_list[-1]["text"] + with_list[0]["text"]
    assert with_list != finals(pipeline.result(Chunk(CLIP)))


def test_a_wide_beam_is_searched_outside_the_shared_batch(pipeline):
    expected = finals(pipeline.result(Chunk(CLIP, {"beam_size": 8}, 1)))
    first = pipeline.result(start(2, CLIP, beam_size=8, polls=True))
    assert not finals(first)
    pipeline.run_queues()
    assert finals(pipeline.result(more(2, polls=True))) == expected


def test_a_final_that_is_read_ahead_is_not_split_before_it_comes_true():
    span = Span(0, 0, 32_000, 0, 24_000, None, awaits="endpoint")
    heard = Hypothesis([Token(1, 0.1), Token(2, 1.1)], "en", switches=[Switch(1, 1.0, "de")])
    assert [part.reason for part, _ in split_at_switches(span, heard)] == [None]
    closed = split_at_switches(replace(span, reason="endpoint"), heard)
    assert [part.reason for part, _ in closed] == ["length", "endpoint"]


def test_the_resume_point_passes_skipped_silence_while_a_final_is_still_owed(pipeline):
    before = pipeline.result(start(1, silence(2)))
    skip = 2_000 * before["silence_step"]
    speech = np.concatenate([CLIP[: 3 * RATE], silence(1)])
    after = pipeline.result(more(1, speech, skip=skip, background=True))
    assert after["credit"]["poll_after"] and not finals(after)
    assert after["resume"]["sample"] == before["resume"]["sample"] + skip


@pytest.mark.parametrize("background", [False, True])
def test_the_turn_model_holds_up_only_its_own_stream_and_changes_no_final(background):
    may_answer = threading.Event()

    def is_over(samples):
        return may_answer.wait(60) and len(samples) > 2 * RATE

    pipeline = Pipeline(load(MODELS / "zipformer"), end_of_turn=is_over)
    options = {"turn_detection": "model", "endpoint_ms": 5000, "partials": False}
    flags = {"polls": True, "background": background}
    pipeline.process(start(1, **options), start(2), start(3, **options))
    results = [pipeline.result(more(1, CLIP, finalize=True, **flags))]
    assert pipeline.result(more(3, CLIP, **flags))["credit"]["samples"] == 0
    assert finals(pipeline.result(more(2, CLIP, end=True)))
    assert pipeline.result(more(3, end=True, discard=True))["events"] == []
    assert pipeline.result(more(1, **flags))["credit"]["samples"] == 0

    may_answer.set()
    while results[-1]["credit"]["poll_after"] is not None:
        pipeline.run_queues()
        results.append(pipeline.result(more(1, **flags)))
    pipeline.result(start(4, **options))
    at_once = finals(pipeline.result(more(4, CLIP, finalize=True)))
    assert finals(*results) == at_once and at_once[0]["reason"] == "endpoint"
    assert "timed_out" not in at_once[0]


@pytest.mark.parametrize(("threshold", "timed_out"), [(None, None), (0.5, None), ("0.7", True)])
def test_a_turn_ends_once_the_turn_model_is_surer_than_the_threshold(threshold, timed_out):
    pipeline = Pipeline(load(MODELS / "zipformer"), end_of_turn=lambda samples: 0.6)
    options = {"turn_detection": "model", "endpoint_ms": 1500, "turn_threshold": threshold}
    result = pipeline.result(start(1, np.append(CLIP, silence(2)), **options))
    assert {final.get("timed_out") for final in finals(result)} == {timed_out}
    assert result["unsupported"] == []
    assert pipeline.result(start(2, turn_threshold=0.9))["unsupported"] == ["turn_threshold"]


def test_a_final_says_when_the_turn_model_would_have_waited():
    pipeline = Pipeline(load(MODELS / "zipformer"), end_of_turn=lambda samples: False)
    audio = np.append(CLIP, silence(2))
    result = pipeline.result(start(1, audio, turn_detection="model", endpoint_ms=1500))
    assert [final["timed_out"] for final in finals(result)] == [True]
