"""Parakeet's graphs for a GPU, on the CPU, against the path that pads nothing."""

import numpy as np
import onnx
import pytest

from tests.engine.test_fastconformer import CLIP, WHOLE, frames_of, load
from tests.support.driver import MODELS, Driver, parse
from tritone.engine.families import Family
from tritone.engine.families.fastconformer.decoding import Excerpt
from tritone.engine.families.fastconformer.spec import ENCODER, GREEDY_STEP
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.fixed import Buffer, FixedNetwork
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model

pytestmark = pytest.mark.models

# Odd at each halving, at both sides of a shape's edge, the shortest and the longest.
LENGTHS = [301, 3000, 1, 376, 377, 90, 755, 17, 202, 333]


def fixed(name, precision="fp32", batch=4):
    folder = prepare_model(str(MODELS / name), Build(precision, for_gpu=True)).folder
    return Driver(Family.of(folder), folder, Runtime(max_batch_size=batch, fixed_shapes=True))


def read(driver, lengths=LENGTHS, options=({},)):
    """The excerpts take turns at the options."""
    decoder, frames = driver.model.decoder, frames_of(driver, np.tile(CLIP, 5))
    beams = [decoder.search.open(parse(each)) for each in options]
    return decoder.decode(
        [
            Excerpt(frames, 50 * n, 50 * n + length, beams[n % len(beams)])
            for n, length in enumerate(lengths)
        ]
    )


def assert_same(heard, expected):
    assert sum(map(len, expected)) > 10
    for own, wanted in zip(heard, expected, strict=True):
        assert [each[:3] for each in own] == [each[:3] for each in wanted]
        np.testing.assert_allclose(*([t.logprob for t in x] for x in (own, wanted)), atol=2e-3)


def shapes(network, name):
    return {plan.inputs[name].shape[:2] for plan in network.plans.values()}


@pytest.mark.parametrize("name", WHOLE)
def test_padding_changes_no_token(name):
    options = [{"language": "ru"}, {}, {"language": "en"}, {}, {}, {"beam_size": 2}]
    assert_same(read(fixed(name), options=options), read(load(name), options=options))


def test_half_precision_reads_the_same_whatever_the_batch():
    driver = fixed("parakeet-ctc", "fp16")
    assert_same(read(driver, [301, 90, 202])[:1], read(driver, [301]))


def test_shapes_are_few_and_bound_once_and_only_choices_leave_the_device(monkeypatch):
    driver, fetched, fetch = fixed("parakeet-tdt"), set(), Buffer.read
    monkeypatch.setattr(Buffer, "read", lambda self: fetched.add(self.shape[1:]) or fetch(self))
    encoder, step = driver.model.decoder.encoder, driver.model.decoder.greedy.step
    read(driver)
    assert shapes(encoder, "features") == {(rows, 3008) for rows in (1, 2, 3, 4)}
    plans = len(encoder.plans), len(step.plans)
    read(driver, [2900, 100, 200, 300, 500])
    assert (len(encoder.plans), len(step.plans)) == plans == (4, 4)
    assert fetched == {(3,)}
    for graph in (ENCODER, GREEDY_STEP):  # a CUDA graph can hold neither
        nodes = onnx.load(driver.folder / graph, load_external_data=False).graph.node
        assert {node.op_type for node in nodes}.isdisjoint({"Loop", "If"})


def test_a_large_batch_goes_to_the_device_sixteen_rows_at_a_time():
    driver, lengths = fixed("parakeet-ctc", batch=64), [1600] * 17
    assert_same(read(driver, lengths), read(load("parakeet-ctc"), lengths))
    assert max(shapes(driver.model.decoder.encoder, "features")) == (16, 3008)


def test_a_shape_that_does_not_fit_into_memory_is_never_used(monkeypatch):
    def cramped(self, inputs, *rest, run=FixedNetwork.run):
        if len(inputs.get("features", ())) > 2:
            raise RuntimeError("Failed to allocate memory for requested buffer of size 1")
        return run(self, inputs, *rest)

    monkeypatch.setattr(FixedNetwork, "run", cramped)
    lengths = [2000, 2100, 2200]
    assert_same(read(fixed("parakeet-ctc"), lengths), read(load("parakeet-ctc"), lengths))


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_batch_that_runs_out_of_memory_is_split(monkeypatch, caplog, is_padded):
    driver, lengths = (fixed if is_padded else load)("parakeet-tdt"), [1401, 1476, 1402, 1433]
    expected, decoder = read(driver, lengths), driver.model.decoder
    network = decoder.encoder if is_padded else decoder._encoder

    def cramped(*arguments, run=network.run):
        if arguments[-1]["features"][..., 0].size > 3008:
            raise RuntimeError("Failed to allocate memory for requested buffer of size 1")
        return run(*arguments)

    monkeypatch.setattr(network, "run", cramped)
    assert_same(read(driver, lengths), expected)
    assert "A batch of 4 ran out of memory" in caplog.text
