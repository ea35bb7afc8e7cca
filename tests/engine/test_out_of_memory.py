"""A batch that does not fit into the device's memory is split, and nobody's words change."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.support.audio import RATE, read
from tests.support.driver import DEFAULTS, SMALL, Driver
from tests.support.servers import MODELS, TINY
from tritone.engine.families import Family
from tritone.engine.families.transducer.padded import PaddedEncoder
from tritone.engine.families.whisper.decoder import Batch
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.fixed import CACHED_SHAPES, FixedNetwork
from tritone.engine.runtime.memory import in_halves, is_out_of_memory
from tritone.engine.runtime.slot_pool import READ
from tritone.engine.stages.jobs import Job, ModelStream, run_together
from tritone_common.protocol.options import Resume

CLIP = read()
CLIPS = [CLIP[start:][: 3 * RATE] for start in (0, RATE // 2, 4 * RATE)]
ARENA = "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 99"


def test_onnx_runtimes_own_error_is_recognised():
    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        huge (int64[1] size) => (float[N] zeros) { zeros = ConstantOfShape(size) }""")
    session = Runtime().session(graph.SerializeToString())
    for size, is_memory in ((1 << 55, True), (-1, False)):
        with pytest.raises(Exception, match="ConstantOfShape") as raised:
            session.run(None, {"size": np.array([size])})
        assert is_out_of_memory(raised.value) == is_memory


@pytest.mark.parametrize(
    "message",
    [
        "CUDA failure 2: out of memory ; GPU=0",
        "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED",
        "Available memory of 0 is smaller than requested bytes of 256",
    ],
)
def test_halves_are_tried_until_they_fit(message):
    def double(items):
        if len(items) > 2 or 99 in items:
            raise RuntimeError(message)
        return [2 * each for each in items]

    assert in_halves(double, range(7)) == list(range(0, 14, 2))
    with pytest.raises(RuntimeError, match=message):
        in_halves(double, [1, 99, 3])


def test_another_error_is_not_retried():
    calls = []
    with pytest.raises(ZeroDivisionError):
        in_halves(lambda items: calls.append(items) or 1 / 0, [1, 2])
    assert len(calls) == 1


def padding(model):
    plain = Driver.of(model, "fp32")
    return plain, Driver(Family.of(plain.folder), plain.folder, replace(SMALL, fixed_shapes=True))


def ids(finals):
    return [[token.id for token in final.tokens] for final in finals]


@pytest.mark.models
@pytest.mark.parametrize("name", ["paraformer", "sensevoice"])
def test_a_recordings_segments_are_read_in_smaller_batches(monkeypatch, caplog, name):
    (plain, driver), run = padding(MODELS / name), ort.InferenceSession.run
    expected = list(map(plain.alone, CLIPS))

    def one_row_fits(session, outputs, feeds, *rest):
        if any(each.ndim == 3 and len(each) > 1 for each in feeds.values()):
            raise RuntimeError(ARENA)
        return run(session, outputs, feeds, *rest)

    state = driver.model.open(DEFAULTS)
    steps = [driver.steps(state, clip)[0] for clip in CLIPS]
    monkeypatch.setattr(ort.InferenceSession, "run", one_row_fits)
    assert ids(driver.model.advance(steps)) == ids(expected)
    assert "ran out of memory" in caplog.text


@pytest.mark.parametrize("is_cramped_at_first", [False, True])
def test_a_zipformers_few_shapes_fall_back_on_the_small_ones(caplog, is_cramped_at_first):
    shapes, most_rows = set(), 5 if is_cramped_at_first else 99

    def encode(batch, rows, length):
        if rows > most_rows:
            raise RuntimeError(ARENA)
        assert len(batch) < rows and all(len(each) <= length for each in batch)
        shapes.add((rows, length))
        return list(batch)

    encoder = PaddedEncoder(encode, 30, 64)
    planned, most_rows = set(shapes), 5
    segments = [range(length) for length in range(3000, 0, -37)]
    assert encoder(segments) == segments
    assert shapes == planned and len(planned) <= CACHED_SHAPES
    assert ("ran out of memory" in caplog.text) != is_cramped_at_first


@pytest.mark.models
def test_whisper_runs_out_in_the_middle_of_a_search(monkeypatch, caplog):
    driver, feed = Driver.of(TINY), Batch.feed
    expected = list(map(driver.alone, CLIPS))

    def few_columns_fit(batch, rows, *rest):
        if len(rows) > 1 and batch.columns > 5:
            raise RuntimeError(ARENA)
        return feed(batch, rows, *rest)

    monkeypatch.setattr(Batch, "feed", few_columns_fit)
    assert driver.together(CLIPS) == expected
    assert "ran out of memory" in caplog.text


@pytest.mark.models
@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("name", ["zipformer", "paraformer-online", "nemotron"])
def test_streams_whose_state_was_already_stored_are_not_fed_twice(monkeypatch, name, streams):
    plain, driver = padding(MODELS / name)
    pool = driver.model._decoder if name == "paraformer-online" else driver.model._encoder
    run, failures = FixedNetwork._run, []

    def one_row_fits(network, feeds, *rest):
        outputs = run(network, feeds, *rest)
        if len(feeds.get(READ, ())) > 1:
            failures.append(len(feeds[READ]))
            raise RuntimeError(ARENA)
        return outputs

    callers = [ModelStream(driver.model, DEFAULTS, is_streaming=True) for _ in range(streams)]
    steps = [driver.steps(None, clip, [RATE, 2 * RATE]) for clip in CLIPS[:streams]]
    for number, turn in enumerate(zip_longest(*steps)):
        if number == 1:
            monkeypatch.setattr(FixedNetwork, "_run", one_row_fits)
        jobs = [Job(a, [b], [None], Resume()) for a, b in zip(callers, turn, strict=True)]
        run_together(jobs)
        assert not any(job.error for job in jobs)
    assert ids(job.answers[0] for job in jobs) == ids(map(plain.alone, CLIPS[:streams]))
    assert failures == [4, 2]
    pool._cramped_until = 0
    assert pool.batch_size == 4
