"""A GPU's path and its parts, on the CPU."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest

from scripts import build_whisper
from tests.engine.test_turns import Clock
from tests.support.audio import RATE, read, silence
from tests.support.driver import SMALL, Driver, parse
from tests.support.servers import MODELS, TINY
from tritone.engine.families import Family
from tritone.engine.families.fastconformer import padded
from tritone.engine.families.whisper import fixed
from tritone.engine.families.whisper.capacity import Capacity
from tritone.engine.families.whisper.decoder import Batch
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.runtime import Runtime, turns
from tritone.engine.runtime.fixed import Buffer, FixedNetwork, bucket
from tritone.engine.runtime.turns import LIVE, Slicer, this_thread

FIXED = replace(SMALL, fixed_shapes=True)
CLIP = read()
CLIPS = [CLIP[: 3 * RATE], CLIP[4 * RATE :], CLIP[: 2 * RATE]]
ADDER = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["": 13]>
adder (float[N] x, float[N] total) => (float[N] sum, float[N] negated) {
    sum = Add(total, x)
    negated = Neg(x)
}""").SerializeToString()


def floats(*values):
    return np.array(values, np.float32)


def test_sizes_fall_into_a_few_buckets():
    assert [bucket(size, 6) for size in range(7)] == [1, 1, 2, 4, 4, 6, 6]
    assert [bucket(size, 1500, 200) for size in (1, 200, 201, 801)] == [200, 200, 400, 1500]
    with pytest.raises(ValueError, match="largest shape"):
        bucket(7, 6)


def test_each_shape_is_bound_once_and_its_outputs_never_move():
    network, addresses = FixedNetwork(FIXED, ADDER), set()
    for x in (floats(1, 2), floats(3), floats(4, 5), floats(6)):
        outputs = network.run({"x": x, "total": x})
        np.testing.assert_array_equal(outputs["sum"].read(), 2 * x)
        addresses.add(outputs["sum"].address)
    assert len(addresses) == len(network.plans) == 2


def test_state_that_is_updated_in_place_is_fed_once_although_a_new_plan_runs_often():
    network, pool = FixedNetwork(FIXED, ADDER), Buffer.zeros(FIXED, (4,), np.float32)
    for offset in (0, 2, 2):
        total = pool.view((2,), offset)
        network.run({"x": floats(1, 2), "total": total}, {"sum": total}, idle={"x": floats(0, 0)})
    assert pool.read().tolist() == [1, 2, 2, 4]
    assert pool.view((1, 2), 1).read().tolist() == [[2, 2]]
    with pytest.raises(ValueError, match="does not fit"):
        pool.view((2,), 3)


def test_a_graph_that_cannot_be_captured_still_runs(monkeypatch, caplog):
    def refusing(runtime, graph, weights=None, captures=False, session=Runtime.session):
        if captures:
            raise RuntimeError("This session cannot use the graph capture feature as requested")
        return session(runtime, graph, weights)

    monkeypatch.setattr(Runtime, "session", refusing)
    outputs = FixedNetwork(FIXED, ADDER).run({"x": floats(1), "total": floats(2)})
    assert outputs["sum"].read().tolist() == [3]
    assert "without CUDA graphs" in caplog.text


@cache
def both_paths(model):
    plain = Driver.of(model, "fp32")
    folder = Driver.of(model, for_gpu=True).folder if "paraformer" in str(model) else plain.folder
    return plain, Driver(Family.of(folder), folder, FIXED)


@pytest.mark.models
def test_an_edited_graph_finds_its_weights_through_a_nodes_links(tmp_path):
    plain = both_paths(MODELS / "zipformer")[0]
    shutil.copytree(plain.folder, tmp_path, dirs_exist_ok=True, copy_function=os.symlink)
    linked = Driver(Family("transducer"), tmp_path, FIXED)
    assert_alike([linked.alone(CLIPS[0])], [plain.alone(CLIPS[0])])


def assert_alike(finals, expected):
    for final, alone in zip(finals, expected, strict=True):
        assert alone.tokens
        assert [each[:3] for each in final.tokens] == [each[:3] for each in alone.tokens]
        scores = [[each.logprob for each in heard.tokens] for heard in (final, alone)]
        np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.models
@pytest.mark.parametrize("name", ["zipformer", "paraformer-online"])
def test_streams_have_the_same_tokens_in_fixed_shapes(name):
    plain, padding = both_paths(MODELS / name)
    for clips in (CLIPS, CLIPS[1:]):  # the second time in slots that have been used
        assert_alike(padding.together(clips, packet=RATE // 2), map(plain.alone, clips))


@pytest.mark.models
def test_only_a_beam_fetches_the_zipformers_encoder_output(monkeypatch):
    (plain, padding), ranks, fetch = both_paths(MODELS / "zipformer"), set(), Buffer.read
    monkeypatch.setattr(Buffer, "read", lambda self: ranks.add(len(self.shape)) or fetch(self))
    padding.together(CLIPS)
    assert not ranks
    assert len(padding.model._encoder._step._network.plans) == 1
    options = [parse({}), parse({"beam_size": 3}), parse({})]
    steps = [padding.steps(padding.model.open(each), CLIP)[0] for each in options]
    assert_alike(padding.model.advance(steps), [plain.alone(CLIP, each) for each in options])
    assert ranks == {3}


@pytest.mark.models
@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"beam_size": 9, "prompt": "Words " * 9}, marks=pytest.mark.thorough)],
    ids=["greedy", "beam and prompt"],
)
def test_whisper_has_the_same_tokens_in_fixed_shapes(monkeypatch, options):
    plain, padding = both_paths(TINY)
    clips = [CLIP, *CLIPS[::2]]  # the first is probed for languages, and the last is brief
    monkeypatch.setattr(
        plain.model.segment_decoder, "encoder", batching(plain.model.segment_decoder.encoder)
    )
    networks = padding.model.segment_decoder.decoder
    networks.own.caches.write(np.full(networks.own.caches.shape, np.nan, np.float32))
    networks.own.stored = networks.own.ring.shape[0] - 100  # so that it wraps
    assert_alike(padding.together(clips, parse(options)), plain.together(clips, parse(options)))


def batching(encoder):
    return replace(encoder, batches=True)


@pytest.mark.models
@pytest.mark.thorough
def test_whispers_partials_need_few_shapes_and_no_new_memory_for_caches():
    plain = both_paths(TINY)[0]
    padding, partials = Driver(Family("whisper"), plain.folder, FIXED), []
    for driver in (plain, padding):
        steps = driver.steps(driver.model.open(parse({})), CLIP, range(RATE, len(CLIP), RATE), True)
        partials.append([driver.text(*driver.model.advance([step])) for step in steps])
    assert partials[0] == partials[1]
    networks = padding.model.segment_decoder.decoder
    assert [len(each.plans) for each in (networks.encoder, networks.memory)] == [2, 2]
    assert len(networks.step.plans) == 4
    for plan in networks.step.plans.values():
        for name, cache_view in plan.inputs.items():
            if name.endswith(("keys", "values")) or name.startswith(("text_k", "text_v")):
                assert cache_view.value is networks.own.caches.value


@pytest.mark.models
@pytest.mark.parametrize(("width", "layers"), [(512, 6), (1280, 4), (1280, 32)])
def test_whispers_batches_fit_the_scratch_memory_and_the_caches(width, layers):
    tiny = Spec.read(both_paths(TINY)[0].folder)
    spec = replace(tiny, width=width, decoder_layers=layers, precision="fp16")
    capacity = Capacity(spec, Runtime(gpu=0, max_batch_size=48))
    assert capacity.rows(200) == 48
    for positions in (200, 700, 1500):
        assert 2 * capacity.rows(positions) * (width // 64) * positions**2 * 2 <= 2 << 30
        rows = bucket(fixed.most_rows(capacity, positions, 4000), 48)
        assert rows * (positions + 4096) * 2 * layers * width * 2 <= 2 << 30


@pytest.mark.models
@pytest.mark.thorough
def test_live_work_between_the_steps_of_a_files_search_changes_neither(monkeypatch):
    (plain, padding), feed, between = both_paths(TINY), Batch.feed, []

    def interrupted(batch, *arguments):
        if this_thread.rank != LIVE and batch.columns == 6:
            between.append(live.submit(padding.alone, CLIPS[2]).result())
        return feed(batch, *arguments)

    expected = [plain.alone(CLIPS[2]), plain.alone(CLIPS[0])]
    monkeypatch.setattr(Batch, "feed", interrupted)
    monkeypatch.setattr(this_thread, "rank", LIVE + 1)
    with ThreadPoolExecutor(1) as live:
        final = padding.alone(CLIPS[0])
    assert_alike([between[0], final], expected)


@pytest.mark.models
@pytest.mark.thorough
@pytest.mark.parametrize("name", ["sensevoice", "parakeet-ctc", "zipformer-offline", "whisper"])
def test_a_files_batch_goes_to_a_slow_device_in_slices(monkeypatch, tmp_path, name):
    build_whisper.build(tmp_path)
    folder = Driver.of(tmp_path if name == "whisper" else MODELS / name, for_gpu=True).folder
    monkeypatch.setattr(turns, "SLICE_SECONDS", 0)
    driver, sizes, take = Driver(Family.of(folder), folder, FIXED), [], Slicer.slice
    monkeypatch.setattr(Slicer, "slice", lambda *call: sizes.append(call[1]) or take(*call))
    clips = [np.tile(CLIP[start:], 3)[: 16 * RATE] for start in (0, RATE)]
    whole = driver.together(clips)
    assert sizes[0] >= len(clips)
    sizes.clear()
    monkeypatch.setattr(this_thread, "rank", LIVE + 1)
    assert_alike(driver.together(clips), whole)
    assert sizes[:2] == [1, 1]


@pytest.mark.models
def test_a_search_that_holds_the_device_counts_towards_its_slice(monkeypatch):
    folder, clock = Driver.of(MODELS / "parakeet-tdt", for_gpu=True).folder, Clock()
    slicer, search = Slicer(clock), padded.DeviceSearch.search

    def slow_search(*given):
        clock.now += turns.SLICE_SECONDS
        return search(*given)

    monkeypatch.setattr(padded, "Slicer", lambda: slicer)
    monkeypatch.setattr(padded.DeviceSearch, "search", slow_search)
    monkeypatch.setattr(this_thread, "rank", LIVE + 1)
    Driver(Family.of(folder), folder, FIXED).together(CLIPS[:1])
    assert slicer.most_rows(padded.MOST_FRAMES) == 1


@pytest.mark.models
@pytest.mark.parametrize("name", ["paraformer", "paraformer-timestamps", "sensevoice"])
def test_funasrs_graphs_for_a_gpu_give_the_same_tokens(name):
    plain, rewritten = Driver.of(MODELS / name), Driver.of(MODELS / name, for_gpu=True)
    nodes = onnx.load(rewritten.folder / "model.onnx", load_external_data=False).graph.node
    assert {node.op_type for node in nodes}.isdisjoint({"Conv", "ConvTranspose"})
    assert_alike(map(rewritten.alone, CLIPS), map(plain.alone, CLIPS))
    for no_tokens in (CLIP[:400], CLIP[:1000], silence(0.2)):
        assert rewritten.text(rewritten.alone(no_tokens)) == plain.text(plain.alone(no_tokens))
