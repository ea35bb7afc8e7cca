"""The forms in which Zipformers are published, made here from the stand-ins."""

import os
import shutil

import numpy as np
import onnx
import pytest
import sherpa_onnx
from onnx import helper, numpy_helper

from tests.engine.sherpa_transducer import Sherpa
from tests.engine.test_transducer import CLIPS, VOICE, timed
from tests.support.driver import MODELS, Driver, parse
from tritone.engine.families import Family
from tritone.engine.onnx_tools.published import metadata_of

pytestmark = pytest.mark.models

ENCODER = "encoder-random.onnx"


def copy_of(kind, tmp_path):
    return shutil.copytree(MODELS / kind, tmp_path / kind)


def save(model, path, **metadata):
    helper.set_model_props(model, metadata_of(model) | metadata)
    onnx.save(model, path)


def test_icefalls_subfolders_are_read(tmp_path):
    for path in (MODELS / "zipformer").iterdir():
        folder = tmp_path / ("exp" if path.suffix == ".onnx" else "data/lang_bpe_500")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    assert Driver.of(tmp_path).alone(VOICE) == Driver.of(MODELS / "zipformer").alone(VOICE)


def test_whispers_features_give_sherpas_tokens(tmp_path):
    folder = copy_of("zipformer", tmp_path)
    model = onnx.load(folder / ENCODER)
    # Back to about the range of Kaldi's features, which the stand-in's weights expect.
    for node in model.graph.node:
        node.input[:] = ["widened" if name == "x" else name for name in node.input]
    for name, value in {"gain": 9.2, "offset": -4.0}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    model.graph.node.insert(0, helper.make_node("Add", ["scaled", "offset"], ["widened"]))
    model.graph.node.insert(0, helper.make_node("Mul", ["x", "gain"], ["scaled"]))
    save(model, folder / ENCODER, feature="whisper")
    driver, sherpa = Driver.of(folder), Sherpa(folder, {})
    heard = [timed(driver, final) for final in driver.together(CLIPS, packet=3001)]
    assert heard == [sherpa.tokens(clip) for clip in CLIPS]
    assert sum(map(len, heard)) > 15


@pytest.mark.parametrize("kind", ["zipformer", "zipformer-offline"])
def test_a_ctc_model_gives_sherpas_tokens_and_takes_hotwords(tmp_path, kind):
    folder, streams = copy_of(kind, tmp_path), kind == "zipformer"
    model = onnx.load(folder / ENCODER)
    for path in folder.glob("*.onnx"):
        path.unlink()
    encoded = model.graph.output[0]
    width = encoded.type.tensor_type.shape.dim[2].dim_value
    head = np.random.default_rng(0).normal(0, width**-0.5, (width, 128)).astype(np.float32)
    head[:, :3] = 0  # blank wins only now and then, and the other markers never
    blank = np.append([3, -9, -9], np.zeros(125)).astype(np.float32)
    model.graph.initializer.extend(map(numpy_helper.from_array, (head, blank), ("head", "blank")))
    model.graph.node.append(helper.make_node("MatMul", [encoded.name, "head"], ["scores"]))
    model.graph.node.append(helper.make_node("Add", ["scores", "blank"], ["logits"]))
    model.graph.node.append(helper.make_node("LogSoftmax", ["logits"], ["log_probs"], axis=-1))
    encoded.name, encoded.type.tensor_type.shape.dim[2].dim_value = "log_probs", 128
    save(model, folder / "model.onnx", model_type="zipformer2" if streams else "zipformer2_ctc")

    files = {"model": str(folder / "model.onnx"), "tokens": str(folder / "tokens.txt")}
    online, offline = sherpa_onnx.OnlineRecognizer, sherpa_onnx.OfflineRecognizer
    recognizer = (online.from_zipformer2_ctc if streams else offline.from_zipformer_ctc)(**files)
    driver, sherpa = Driver.of(folder), Sherpa(folder, {}, recognizer)
    heard = [timed(driver, final) for final in driver.together(CLIPS, packet=3001)]
    assert heard == [sherpa.tokens(clip) for clip in CLIPS]
    assert sum(map(len, heard)) > 15
    words = driver.text(driver.alone(VOICE)).split()
    rare = min(words, key=lambda word: (len(word), words.count(word)))
    hotwords = parse({"hotwords": [{"phrase": rare.lower(), "boost": 5}]})
    assert driver.text(driver.alone(VOICE, hotwords)).count(rare) > " ".join(words).count(rare)


# icefall's position encoding: a stored table if the audio is short enough, or else a new one.
_SCRIPTED = """
    <ir_version: 8, opset_import: ["": 13]>
    encoder (float[N, T, 80] x, int64[N] x_lens) => (float[N, T, {width}] out, int64[N] out_lens)
    <int64 one = {{1}}, int64 limit = {{400}}, int64[1] zero = {{0}}, int64[1] last = {{1}}> {{
        shape = Shape(x)
        frames = Gather(shape, one)
        fits = LessOrEqual(frames, limit)
        table = If(fits) <
            then_branch = stored () => (float[400, {width}] kept) {{ kept = Identity(positions) }},
            else_branch = made () => (float[L, {width}] fresh) {{
                stop = Add(frames, one)
                range = Range(one, stop, one)
                floats = Cast<to = 1>(range)
                column = Unsqueeze(floats, last)
                logs = Log(column)
                angles = Mul(logs, rates)
                fresh = Cos(angles)
            }}
        >
        count = Unsqueeze(frames, zero)
        own = Slice(table, zero, count, zero)
        projected = MatMul(x, weight)
        out = Add(projected, own)
        out_lens = Identity(x_lens)
    }}"""


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_export_with_an_if_node_runs_both_branches(tmp_path, precision):
    folder = copy_of("zipformer-offline", tmp_path)
    width = onnx.load(folder / ENCODER).graph.output[0].type.tensor_type.shape.dim[2].dim_value
    model = onnx.parser.parse_model(_SCRIPTED.format(width=width))
    random = np.random.default_rng(0)
    for name, shape in {"positions": (400, width), "rates": width, "weight": (80, width)}.items():
        values = random.normal(0, 0.02 if name == "weight" else 1, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, folder / ENCODER)
    prepared = Driver.of(folder, precision).folder
    linked = shutil.copytree(prepared, tmp_path / "linked", copy_function=os.symlink)  # as served
    driver = Driver(Family.of(linked), linked)
    assert driver.alone(VOICE[:48_000]).tokens and driver.alone(VOICE).tokens
