"""FunASR's families against sherpa-onnx, and what is theirs alone."""

import os
import shutil
from functools import cache
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from onnxruntime.quantization import QuantType, quantize_dynamic

from tests.engine.sherpa_funasr import Reference
from tests.support.audio import CLIP_TEXT, RATE, plain, read, silence
from tests.support.driver import DEFAULTS, Driver
from tests.support.servers import MODELS
from tritone.engine.errors import SetupError
from tritone.engine.families.funasr.front_end import Batcher, stacked
from tritone.engine.families.paraformer import traits as paraformer
from tritone.engine.onnx_tools.published import metadata_of
from tritone.engine.runtime import Runtime
from tritone.engine.text.formatter import Formatter
from tritone.engine.text.punctuation import Punctuator
from tritone.engine.text.symbols import read_symbols
from tritone.engine.text.words import Word, join_words
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model, prepare_punctuation
from tritone_common.protocol.options import Options

pytestmark = pytest.mark.models

CLIP = read()
CLIPS = [CLIP, *(CLIP[3_000 : 30_000 + 160 * frames] for frames in range(0, 63, 7))]
NAMES = ["paraformer", "paraformer-timestamps", "paraformer-online", "sensevoice"]


@cache
def driver(name):
    return Driver.of(MODELS / name)


def ids(hypothesis):
    return [token.id for token in hypothesis.tokens]


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONE_CACHE", str(tmp_path / "cache"))
    return lambda name: shutil.copytree(MODELS / name, tmp_path / name)


@pytest.mark.parametrize("name", NAMES)
def test_the_text_is_sherpa_onnxs(name):
    ours, reference = driver(name), Reference(MODELS / name)
    texts = [ours.text(ours.alone(clip)) for clip in CLIPS]
    assert all(texts)
    assert texts == [reference.text(clip) for clip in CLIPS]


@pytest.mark.parametrize("name", ["paraformer-timestamps", "sensevoice"])
def test_the_times_are_sherpa_onnxs(name):
    starts = [token.start for token in driver(name).alone(CLIP).tokens]
    assert len(starts) > 10
    assert starts == pytest.approx(Reference(MODELS / name).result(CLIP).timestamps, abs=1e-4)


@pytest.mark.parametrize("name", ["paraformer", "paraformer-online"])
def test_a_model_without_times_makes_none_up(name):
    assert {token.start for token in driver(name).alone(CLIP).tokens} == {None}


@pytest.mark.parametrize(("language", "itn"), [("en-US", False), ("yue", True), (None, True)])
def test_sensevoice_is_told_the_language_and_gives_its_tags(language, itn):
    ours, options = driver("sensevoice"), Options(language=language, itn=itn)
    reference = Reference(MODELS / "sensevoice", options.spoken_language or "", itn)
    final, theirs = ours.alone(CLIPS[1], options), reference.result(CLIPS[1])
    assert ours.text(final) == reference.text(CLIPS[1])
    assert final.tokens != ours.alone(CLIPS[1]).tokens
    assert f"<|{final.language}|>" == theirs.lang == f"<|{options.spoken_language or 'zh'}|>"
    assert final.tags == {
        "emotion": theirs.emotion.strip("<|>"),
        "event": theirs.event.strip("<|>"),
    }
    assert ours.traits.languages == {"zh", "en", "yue", "ja", "ko"}


@pytest.mark.parametrize("name", ["paraformer", "paraformer-timestamps"])
def test_a_segment_without_a_token_is_empty_and_no_error(name, capfd):
    assert not driver(name).alone(CLIP[8_000:8_500]).tokens
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "message",
    [
        "while running Conv node. Name:'/conv' Status Message: Invalid input shape: {1,412}",
        "while running MatMul node. Status Message: Invalid input shape",
        "while running ConstantOfShape node. Status Message: Failed to allocate memory",
    ],
)
def test_any_other_fault_of_the_graph_is_no_empty_transcript(message, monkeypatch):
    paraformer = driver("paraformer")
    steps = paraformer.steps(paraformer.model.open(Options()), CLIP)
    monkeypatch.setattr(ort.InferenceSession, "run", Mock(side_effect=ort_errors.Fail(message)))
    with pytest.raises(ort_errors.Fail):
        paraformer.model.advance(steps)


def test_streaming_reads_a_chunk_exactly_when_its_traits_say():
    ours = driver("paraformer-online")
    first, shift = ours.traits.chunks
    state = ours.model.open(DEFAULTS)
    rows = []
    for step in ours.steps(state, CLIP, [first - 1, first, first + shift - 1, first + shift])[:-1]:
        ours.model.advance([step])
        rows.append(state.segment.rows_read)
    ours.model.close(state)
    assert rows == [0, 10, 10, 20]


def test_streaming_pads_enough_for_every_token_wherever_the_audio_ends():
    ours = driver("paraformer-online")
    for stop in range(20_000, 30_000, 320):
        padded = np.concatenate([CLIP[:stop], silence(2)])
        assert ours.alone(CLIP[:stop]) == ours.alone(padded)


def test_streams_share_the_encoders_and_the_decoders_calls(monkeypatch):
    ours, sizes = driver("paraformer-online"), {"encoder": [], "decoder": []}

    def count(name, run):
        def counted(*arguments):
            sizes[name].append(len(next(iter(arguments[-1].values()))))
            return run(*arguments)

        return counted

    for name, method in {"encoder": "fetch", "decoder": "run"}.items():
        network = getattr(ours.model, f"_{name}")
        monkeypatch.setattr(network, method, count(name, getattr(network, method)))
    ours.together([CLIP[start:][: 3 * RATE] for start in range(0, 8_000, 2_000)], packet=9_600)
    assert set(sizes["encoder"]) == {4}
    assert max(sizes["decoder"]) > 1


@pytest.mark.parametrize("name", ["paraformer", "paraformer-timestamps", "sensevoice"])
def test_a_gpus_padded_batch_gives_what_sherpa_onnxs_does(name, monkeypatch):
    ours, clips = driver(name), CLIPS[3:8]
    monkeypatch.setattr(ours.model, "_batcher", Batcher(Runtime(gpu=0)))  # but on the CPU
    texts = [ours.text(final) for final in ours.together([*clips, CLIP[:400]])]
    assert texts[:-1] == Reference(MODELS / name).batch_texts(clips)


def batches(rows, runtime):
    found = []
    Batcher(runtime).read(rows, lambda batch: found.append(batch) or batch)
    return found


def test_a_gpus_batches_hold_segments_of_like_length():
    rows = [np.ones((length, 2), np.float32) for length in (10, 100, 9, 80, 90, 95)]
    found = batches(rows, Runtime(gpu=0, max_batch_size=3))
    assert found == [[1, 5, 4], [3], [0, 2]]
    padded, lengths = stacked(rows)
    assert (padded.sum(axis=1)[:, 0] == lengths).all()
    two_minutes = [np.ones((2000, 1), np.float32)] * 20
    assert list(map(len, batches(two_minutes, Runtime(gpu=0, max_batch_size=64)))) == [16, 4]


@pytest.mark.parametrize(
    ("symbols", "text"),
    [
        ("我 们 the un@@ re@@ ing 的", "我们 the unreing 的"),
        ("<s> pre@@ <unk> ed 了 con@@ 你 </s>", " preed 了 con 你"),
    ],
)
def test_paraformers_pieces_are_joined_and_spaced(symbols, text):
    table = read_symbols(MODELS / "paraformer/tokens.txt")
    pieces = paraformer.vocabulary(MODELS / "paraformer").pieces(
        [*map(table.index, symbols.split())]
    )
    assert b"".join(pieces).decode() == text


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("paraformer", ["MatMul"]),
        ("sensevoice", ["MatMul"]),
        ("paraformer-online", ["MatMul"]),
        ("paraformer-online", ["MatMul", "Conv"]),
    ],
)
def test_a_folder_of_int8_graphs_alone_is_served_and_ignores_companions(name, operators, copy):
    folder = copy(name)
    for graph in list(folder.glob("*.onnx")):
        int8 = graph.with_suffix(".int8.onnx")
        quantize_dynamic(graph, int8, op_types_to_quantize=operators, weight_type=QuantType.QUInt8)
        graph.unlink()
    ours = Driver.of(folder, "int8")
    finals = ours.together(CLIPS[:4])
    assert finals == [ours.alone(clip) for clip in CLIPS[:4]]
    assert len(set(ids(finals[0])) & set(ids(driver(name).alone(CLIP)))) > 3


def edit_metadata(**changes):
    def edit(folder):
        model = onnx.load(folder / "model.onnx")
        metadata = metadata_of(model) | changes
        onnx.helper.set_model_props(model, {key: value for key, value in metadata.items() if value})
        onnx.save(model, folder / "model.onnx")

    return edit


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("paraformer", lambda f: os.truncate(f / "model.onnx", 9_999), "not a whole ONNX file"),
        ("paraformer", lambda f: (f / "tokens.txt").unlink(), "holds no model"),
        ("paraformer", lambda f: (f / "tokens.txt").write_text("a 0"), "lacks </s>"),
        ("paraformer", edit_metadata(neg_mean=None), "lacks 'neg_mean'"),
        ("paraformer", edit_metadata(lfr_window_size="5"), "not those of 5 frames"),
        ("sensevoice", lambda f: (f / "tokens.txt").write_text("a 0"), "has 1 symbols"),
        ("sensevoice", edit_metadata(with_itn=None), "Nano"),
        (
            "paraformer-online",
            lambda f: shutil.copy(f / "encoder.onnx", f / "decoder.onnx"),
            "not the decoder",
        ),
    ],
)
def test_a_damaged_folder_is_refused_with_the_cause(name, damage, message, copy):
    folder = copy(name)
    damage(folder)
    with pytest.raises(SetupError, match=message):
        prepare_model(str(folder), Build())


trained = pytest.mark.skipif(
    not os.environ.get("TRITONE_TEST_HUB"),
    reason="downloads trained models, about 1 GB each: set TRITONE_TEST_HUB=1",
)


@trained
@pytest.mark.timeout(3_600)
@pytest.mark.parametrize(
    "name",
    [
        "paraformer-zh-2024-03-09",
        "paraformer-zh-2023-09-14",
        "streaming-paraformer-bilingual-zh-en",
        "sense-voice-zh-en-ja-ko-yue-2024-07-17",
    ],
)
def test_a_trained_model_hears_the_clip(name):
    ours = Driver.of(f"csukuangfj/sherpa-onnx-{name}", "int8")
    heard, said = plain(ours.text(ours.alone(CLIP))), plain(CLIP_TEXT)
    assert sum(word in heard for word in said) >= 0.8 * len(said)
    assert heard[-1] == said[-1]


@trained
@pytest.mark.timeout(3_600)
def test_the_trained_punctuation_model_finds_a_question():
    model = "csukuangfj/sherpa-onnx-punct-ct-transformer-zh-en-vocab272727-2024-04-12"
    formatter = Formatter(Punctuator(prepare_punctuation(model, Build())))
    words = [Word(character) for character in "这是一个测试你好吗"]
    assert join_words(formatter.format(words, "zh", False, True)).endswith("你好吗？")
