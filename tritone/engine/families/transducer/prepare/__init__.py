"""Turns a transducer's published files into the folder that is served."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx
from sentencepiece import SentencePieceProcessor

from tritone.engine.audio import FRAME_RATE
from tritone.engine.errors import SetupError
from tritone.engine.families import foreign
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.detect import choose
from tritone.engine.families.transducer.prepare import encoder
from tritone.engine.onnx_tools.builder import save
from tritone.engine.onnx_tools.editor import GraphEditor
from tritone.engine.onnx_tools.folding import plain_session
from tritone.engine.onnx_tools.matmul_rewrites import plain_products
from tritone.engine.onnx_tools.published import load_graph, metadata_of
from tritone.engine.onnx_tools.quantize import quantize_rows
from tritone.engine.onnx_tools.state_pools import pool_states
from tritone.engine.text.symbols import read_symbols
from tritone.engine.types import Build

_SUBSAMPLING = 4
_LONGEST_SECONDS = (30, 20, 10)  # to try, since some exports have few position embeddings

_log = logging.getLogger(__name__)


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    paths = {file.name: file for file in files}
    parts = {part: paths[name] for part, name in choose(list(paths)).items()}
    report("Reading the encoder")
    _refuse_other_kinds(parts["encoder"])
    model = _read_graph(parts["encoder"], ["x"])
    metadata = metadata_of(model)
    with _blaming(parts["encoder"]):
        states, expected = encoder.states_of(model), encoder.listen(model)
        _, window, bins = (dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim)
        shift = int(metadata.get("decode_chunk_len", 0))
        if states and not 0 < shift <= window:
            raise ValueError(f"its decode_chunk_len must be from 1 to {window}")
    context_size, vocabulary_size = 0, expected.shape[2]
    if "joiner" in parts:
        context_size, vocabulary_size = _prepare_search(parts, target, build)
    symbols = _prepare_symbols(parts, target, vocabulary_size)
    report("Rewriting the encoder and checking it against the original")
    model = encoder.checked_rewrite(model, expected, report)
    report(f"Writing the encoder in {build.precision}")
    model = encoder.at_precision(model, build.precision)
    if states:
        pool_states(model, states)
    layout.Description(
        symbols=symbols,
        bins=bins,
        context_size=context_size,
        frame_seconds=_SUBSAMPLING / FRAME_RATE,
        window=window if states else 0,
        shift=shift,
        longest_seconds=0 if states else _longest_seconds(model, parts["encoder"]),
        whisper_features=metadata.get("feature") == "whisper",
    ).write(target)
    save(model, target / layout.ENCODER)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # protobuf, ONNX Runtime and sentencepiece share no base class
        cause = " ".join(str(error).split())[:200]
        raise SetupError(f"{path} is not a usable part of a transducer: {cause}") from None


def _read_graph(path: Path, inputs: Sequence[str]) -> onnx.ModelProto:
    """With fp32 weights and our names for its first inputs, which sherpa-onnx binds by position."""
    with _blaming(path):
        model = onnx.load(path)
        if inputs == ["x"] and "decode_chunk_len" not in metadata_of(model):
            inputs = ["x", "x_lens"]
        graph = GraphEditor(model)
        graph.rename_inputs(inputs)
        plain_products(graph)
        return graph.finish()


def _refuse_other_kinds(path: Path) -> None:
    """Before int8 weights are expanded, which takes several times their memory."""
    with _blaming(path):
        model = load_graph(path, with_external_weights=False)
        batch = model.graph.input[0].type.tensor_type.shape.dim[0]
    metadata = metadata_of(model)
    if metadata.get("model_type", "").startswith("EncDec"):
        raise SetupError(f"{path} {foreign.NEMO_EXPORT}")
    if metadata.get("model_type") == "conformer" and "decode_chunk_len" in metadata:
        raise SetupError(f"{path} is a streaming Conformer: give a streaming Zipformer instead")
    if not batch.dim_param:
        raise SetupError(f"{path} cannot be batched: export it with a dynamic batch size")


def _prepare_search(parts: dict[str, Path], target: Path, build: Build) -> tuple[int, int]:
    """Write the decoder and the joiner. Return the sizes of the context and the vocabulary."""
    decoder = _read_graph(parts["decoder"], ["y"])
    joiner = _read_graph(parts["joiner"], ["encoder_out", "decoder_out"])
    with _blaming(parts["decoder"]):
        context_size = decoder.graph.input[0].type.tensor_type.shape.dim[1].dim_value
        contexts = np.zeros((2, context_size), np.int64)
        [decoded] = plain_session(decoder.SerializeToString()).run(None, {"y": contexts})
    with _blaming(parts["joiner"]):
        feeds = {"encoder_out": decoded, "decoder_out": decoded}
        [logits] = plain_session(joiner.SerializeToString()).run(None, feeds)
    if build.precision == "int8":
        quantize_rows(joiner)  # the decoder is small, and its producers find it too frail for int8
    save(decoder, target / layout.DECODER)
    save(joiner, target / layout.JOINER)
    return context_size, logits.shape[1]


def _prepare_symbols(parts: dict[str, Path], target: Path, count: int) -> list[str]:
    """A bilingual model's `bpe.model` covers one language, so `tokens.txt` has the last word."""
    symbols = []
    if pieces := parts.get("bpe.model"):
        try:
            with _blaming(pieces):
                processor = SentencePieceProcessor(model_file=str(pieces))
                symbols = processor.id_to_piece(list(range(len(processor))))
            shutil.copyfile(pieces, target / layout.PIECES)
        except SetupError:
            if "tokens.txt" not in parts:
                raise
            _log.warning("%s is damaged, so hotwords are spelled from tokens.txt alone", pieces)
    if "tokens.txt" in parts:
        symbols = read_symbols(parts["tokens.txt"])
    if len(symbols) < count:
        raise SetupError(f"{parts['encoder'].parent} needs a tokens.txt with {count} symbols")
    return symbols[:count]


def _longest_seconds(model: onnx.ModelProto, path: Path) -> float:
    session = plain_session(model.SerializeToString())
    for seconds in _LONGEST_SECONDS:
        with suppress(Exception):
            session.run(None, encoder.sample(model, 1, seconds * FRAME_RATE + 1))
            return seconds
    raise SetupError(f"{path} cannot read {_LONGEST_SECONDS[-1]} s of audio")
