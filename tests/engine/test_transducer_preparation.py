import os
import shutil
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import quantize_dynamic

from tests.support.audio import CLIP_TEXT, plain, read
from tests.support.driver import MODELS, Driver, parse, prepare
from tritone.engine.errors import SetupError
from tritone.engine.families import Family
from tritone.engine.families.transducer.prepare import encoder, swoosh
from tritone.engine.onnx_tools.editor import GraphEditor
from tritone.engine.onnx_tools.folding import plain_session
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.slot_pool import SlotPool
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model

pytestmark = pytest.mark.models

STREAMING = MODELS / "zipformer"
ENCODER = "encoder-random.onnx"
TRANSDUCER = Family("transducer")
VOICE = read()
BOOSTED = {"phrase": "grant", "boost": 5}


@pytest.fixture(scope="module")
def original():
    return onnx.load(STREAMING / ENCODER)


@pytest.fixture
def source(tmp_path):
    """A copy of the stand-in, to spoil."""
    (tmp_path / "prepared").mkdir()
    return shutil.copytree(STREAMING, tmp_path / "source")


def prepared(source, precision="fp32"):
    return prepare(TRANSDUCER, source, source.with_name("prepared"), precision)


def as_published(original, chunks):
    """The outputs of the exporter's own graph, with its states passed by hand."""
    session, states = plain_session(original.SerializeToString()), encoder.states_of(original)
    feeds = dict(encoder.sample(original, 1, 0))
    for chunk in chunks:
        encoded, *new_states = session.run(None, feeds | {"x": chunk[None]})
        feeds.update(zip(states, new_states, strict=True))
        yield encoded[0]


@pytest.mark.parametrize(("precision", "error"), [("fp32", 5e-5), ("fp16", 0.03), ("int8", 0.4)])
def test_encoder_outputs_match_chunk_by_chunk_in_a_reused_slot(original, source, precision, error):
    folder = prepared(source, precision)
    frames = TRANSDUCER.description.traits(folder).filterbank.compute(VOICE)
    chunks = [frames[start : start + 45] for start in range(0, len(frames) - 45, 32)]
    pool = SlotPool(Runtime(max_streams=2), folder / "encoder.onnx")
    neighbour, runs = pool.take(), []
    for _ in range(2):
        slot = pool.take()
        batches = ({"x": np.stack([chunk[::-1], chunk])} for chunk in chunks)
        runs.append([pool.run([neighbour, slot], batch)[0][1] for batch in batches])
        pool.give_back(slot)
    np.testing.assert_array_equal(runs[1], runs[0])
    np.testing.assert_allclose(runs[0], list(as_published(original, chunks)), atol=error)
    forgetful = next(as_published(original, chunks[5:]))
    assert np.abs(forgetful - runs[0][5]).max() > 2 * error  # so a lost state would show


def test_fp16_is_close_in_true_half_precision():
    """ONNX Runtime widens fp16 on a CPU. ONNX's reference implementation does not."""
    model = onnx.load(MODELS / "zipformer-offline" / ENCODER)
    feeds = encoder.sample(model, 1, 20)
    [expected, _] = plain_session(model.SerializeToString()).run(None, feeds)
    halved = encoder.at_precision(encoder.rewritten(model), "fp16")
    assert halved.ByteSize() < 0.6 * model.ByteSize()
    np.testing.assert_allclose(ReferenceEvaluator(halved).run(None, feeds)[0], expected, atol=0.05)


def test_an_fp16_norm_does_not_overflow():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        norm (float[N] x) => (float[N] y) <float two = {2}, float power = {-0.5}> {
            squares = Pow(x, two)
            mean = ReduceMean(squares)
            scale = Pow(mean, power)
            y = Mul(x, scale)
        }""")
    halved = ReferenceEvaluator(encoder.at_precision(model, "fp16"))
    np.testing.assert_allclose(halved.run(None, {"x": np.float32([900, -900])})[0], [1, -1], 0.01)


def test_every_rewrite_applies_to_the_exporters_graph(original):
    reports = []
    model = encoder.checked_rewrite(original, encoder.listen(original), reports.append)
    operators = Counter(node.op_type for node in model.graph.node)
    assert not reports
    assert operators["Softplus"] == 14
    assert not {"Log", "GatherElements", "Tile"} & operators.keys()
    assert all(
        value.type.tensor_type.shape.dim[0].dim_value in (0, 1) for value in model.graph.input
    )
    assert len(model.graph.node) < len(original.graph.node) / 3


@pytest.mark.parametrize(("wrong", "cause"), [("Relu", "differs by"), ("Nonsense", "cannot be")])
def test_the_original_is_kept_if_a_rewrite_is_wrong(original, monkeypatch, wrong, cause):
    monkeypatch.setattr(swoosh, "_softplus", lambda graph, found: graph.op(wrong, found["z"]))
    reports = []
    assert encoder.checked_rewrite(original, encoder.listen(original), reports.append) is original
    assert cause in reports[0]


def test_the_rough_swoosh_is_close_everywhere():
    """This spelling is icefall's, which the stand-ins' exporter does not use."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        swoosh (float[N] x) => (float[N] y)
        <float four = {4}, float one = {1}, float slope = {0.08}, float offset = {0.035}> {
            z = Sub(x, four)
            grown = Exp(z)
            sum = Add(grown, one)
            log = Log(sum)
            overflowed = IsInf(log)
            soft = Where(overflowed, z, log)
            line = Mul(x, slope)
            tilted = Sub(soft, line)
            y = Sub(tilted, offset)
        }""")
    graph = GraphEditor(model)
    swoosh.name_softplus(graph)
    rough = encoder.at_precision(graph.finish(), "int8")
    assert "Log" not in {node.op_type for node in rough.graph.node}
    x = np.linspace(-200, 200, 40001, dtype=np.float32)
    [y] = plain_session(rough.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(y, np.logaddexp(0, x - 4) - 0.08 * x - 0.035, atol=0.0012)


def test_a_folder_of_int8_files_is_freed_from_its_batch_wide_scales(original, source):
    for part in ("encoder", "joiner"):
        path = source / f"{part}-random.onnx"
        quantize_dynamic(path, path.with_suffix(".int8.onnx"), op_types_to_quantize=["MatMul"])
        path.unlink()
    driver = Driver(TRANSDUCER, prepared(source, "int8"))
    alone = driver.alone(VOICE)
    assert len(alone.tokens) > 5
    assert driver.together([VOICE, 0.01 * VOICE[::-1]])[0] == alone


@pytest.mark.parametrize("missing", ["tokens.txt", "bpe.model"])
def test_either_vocabulary_file_is_enough(source, missing):
    (source / missing).unlink()
    assert TRANSDUCER.description.vocabulary(prepared(source)).pieces([3]) == [b" "]


def test_a_damaged_bpe_model_is_done_without(source, caplog):
    (source / "bpe.model").write_text("version https://git-lfs.github.com/spec/v1")
    driver = Driver(TRANSDUCER, prepared(source))
    assert "bpe.model is damaged" in caplog.text
    assert "GRANT" in driver.text(driver.alone(VOICE, parse({"hotwords": [BOOSTED]})))


def set_metadata(**values):
    def spoil(folder):
        model = onnx.load(folder / ENCODER)
        kept = {each.key: each.value for each in model.metadata_props}
        onnx.helper.set_model_props(model, kept | values)
        onnx.save(model, folder / ENCODER)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / ENCODER).write_text("version git-lfs"), "encoder-random"),
        (lambda folder: (folder / "joiner-random.onnx").write_text(""), "joiner-random"),
        (lambda folder: (folder / "tokens.txt").write_text("<blk> 0"), "with 128 symbols"),
        (set_metadata(model_type="EncDecRNNTBPEModel"), "NeMo"),
        (set_metadata(model_type="conformer"), "streaming Conformer"),
        (set_metadata(decode_chunk_len="0"), "decode_chunk_len"),
    ],
)
def test_an_unusable_folder_gives_one_line(source, spoil, cause):
    spoil(source)
    with pytest.raises(SetupError, match=rf"\A.*{cause}.*\Z"):
        prepared(source)


def networks(*suffixes, folder=""):
    parts = ("encoder", "decoder", "joiner")
    return [f"{folder}{part}{suffix}.onnx" for suffix in suffixes for part in parts]


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (networks("-epoch-99-avg-1"), networks("-epoch-99-avg-1.int8", "-epoch-99-avg-1.fp16")),
        (networks("-epoch-99"), networks("-epoch-9", "-epoch-30")),
        (networks("-chunk-16-left-128"), networks("-chunk-16-left-64", "-chunk-64-left-128")),
        (["encoder.int8.onnx", "decoder.onnx", "joiner.int8.onnx"], ["._encoder.onnx"]),
        ([*networks(""), "tokens.txt"], [*networks("", folder="64/"), "64/tokens.txt", "0.wav"]),
        ([*networks("", folder="exp/"), "data/bpe.model"], ["exp/pretrained.pt"]),
        (["ctc-epoch-20.onnx", "tokens.txt"], ["ctc-epoch-20.int8.onnx"]),
        ([], ["encoder.onnx", "decoder.onnx", "tokens.txt"]),
    ],
)
def test_only_the_files_needed_are_chosen(wanted, others):
    assert TRANSDUCER.detection.choose_files([*others, *wanted], Build()) == wanted


@pytest.mark.skipif("TRITONE_TEST_HUB" not in os.environ, reason="set TRITONE_TEST_HUB to download")
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "name",
    [
        "csukuangfj/sherpa-onnx-streaming-zipformer-en-2023-06-26",
        "csukuangfj/sherpa-onnx-streaming-zipformer-en-20M-2023-02-17",
        "csukuangfj/sherpa-onnx-zipformer-small-en-2023-06-26",
    ],
)
def test_a_trained_model_reads_the_clip(name):
    folder = prepare_model(name, Build()).folder
    driver = Driver(Family.of(folder), folder)
    words, expected = plain(driver.text(driver.alone(VOICE))), plain(CLIP_TEXT)
    assert words[-1] == expected[-1]
    assert len(set(expected) - set(words)) <= 3
