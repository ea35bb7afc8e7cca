"""What FunASR's families share: their front end, and how their files are chosen and prepared."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from tritone.engine.audio import FRAME_RATE, Floats, Frames
from tritone.engine.errors import SetupError
from tritone.engine.families.seam import Build
from tritone.engine.filterbank import Filterbank, kaldi_filterbank
from tritone.engine.graph import save
from tritone.engine.products import plain_products, widen_convolutions
from tritone.engine.quantize import quantize_rows
from tritone.engine.runtime import Array, Runtime
from tritone.engine.surgery import Surgery
from tritone.engine.symbols import read_symbols

Metadata = Mapping[str, str]

SYMBOLS = "tokens.txt"
BINS = 80

_METADATA = "metadata.json"
_NARROWEST_QUANTIZED = 8  # a product with fewer columns gains nothing, and steers the token count
_MOST_PADDING = 0.25  # of a batch's longest segment


def filterbank(metadata: Metadata, padding: int = 0) -> Filterbank:
    scale = 1 if metadata.get("normalize_samples") == "1" else 32768
    return kaldi_filterbank(
        window="hamming", snip_edges=True, high_freq=0, sample_scale=scale, padding=padding
    )


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """Stacks neighbouring frames into rows at a lower rate, and normalises them."""

    window: int
    shift: int
    negated_mean: Floats
    inverse_deviation: Floats

    @classmethod
    def of(cls, metadata: Metadata) -> "FrontEnd":
        mean, deviation = (
            np.array(metadata[key].split(","), np.float32) for key in ("neg_mean", "inv_stddev")
        )
        window, shift = int(metadata["lfr_window_size"]), int(metadata["lfr_window_shift"])
        if not len(mean) == len(deviation) == window * BINS:
            raise ValueError(f"its statistics are not those of {window} frames of {BINS} bins")
        return cls(window, shift, mean, deviation)

    @property
    def row_seconds(self) -> float:
        return self.shift / FRAME_RATE

    def rows(self, frames: Frames) -> Floats:
        """A row for each whole window of the frames: [rows, window * bins]."""
        starts = np.arange(0, len(frames) - self.window + 1, self.shift)
        stacked = frames[starts[:, None] + np.arange(self.window)].reshape(len(starts), -1)
        return np.asarray((stacked + self.negated_mean) * self.inverse_deviation, np.float32)

    def segment_rows(self, frames: Frames) -> Floats:
        """A row centred on every `shift`th frame, with the edge frames repeated."""
        before = (self.window - 1) // 2
        return self.rows(np.pad(frames, ((before, self.window - 1 - before), (0, 0)), "edge"))


def batches(rows: Sequence[Floats], runtime: Runtime) -> Iterator[tuple[list[int], Floats, Array]]:
    """Share segments out into batches: their indices, their padded rows and their lengths.

    Padding leaks into these graphs' results. On the CPU, where one segment already fills the core
    and finals must not depend on other streams, each therefore goes alone.
    """
    size = 1 if runtime.gpu is None else runtime.max_batch_size
    waiting = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    while waiting:
        longest = rows[waiting[0]]
        least = len(longest) * (1 - _MOST_PADDING)
        batch = [index for index in waiting[:size] if len(rows[index]) >= least]
        del waiting[: len(batch)]
        padded = np.zeros((len(batch), *longest.shape), np.float32)
        for place, index in enumerate(batch):
            padded[place, : len(rows[index])] = rows[index]
        yield batch, padded, np.array([len(rows[index]) for index in batch], np.int32)


def choose_graphs(names: Sequence[str], stems: Sequence[str]) -> list[str]:
    """The graphs, then the symbols. A folder's int8 graphs are taken only for want of others."""
    graphs = [f"{stem}.onnx" if f"{stem}.onnx" in names else f"{stem}.int8.onnx" for stem in stems]
    chosen = [*graphs, SYMBOLS]
    return chosen if set(chosen) <= set(names) else []


def read_graph(path: Path) -> onnx.ModelProto:
    """With fp32 weights, and in the form that runs best."""
    graph = Surgery(_load(path))
    plain_products(graph)
    widen_convolutions(graph)
    return graph.finish()


def published_metadata(path: Path) -> Metadata:
    return metadata_of(_load(path))


def _load(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path)
    except DecodeError:
        raise SetupError(f"{path} is not a whole ONNX file") from None


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def read_metadata(folder: Path) -> Metadata:
    metadata: Metadata = json.loads((folder / _METADATA).read_text("utf-8"))
    return metadata


def write_description(metadata: Metadata, symbols: Path, target: Path) -> None:
    """Check and keep what the stages need to know of a model besides its graphs."""
    try:
        FrontEnd.of(metadata)
        expected = int(metadata["vocab_size"])
    except KeyError as error:
        raise SetupError(f"the model's metadata lacks {error}: is it sherpa-onnx's?") from None
    except ValueError as error:
        raise SetupError(f"the model's metadata is unusable: {error}") from None
    if (count := len(read_symbols(symbols))) < expected:
        raise SetupError(f"{symbols} has {count} symbols, but the model has {expected}")
    (target / _METADATA).write_text(json.dumps(metadata), "utf-8")
    shutil.copyfile(symbols, target / SYMBOLS)


def keep_best(model: onnx.ModelProto) -> None:
    """Replace the first output, the logits, by the best ids and their log-probabilities.

    Both are [batch, positions, 1], so that a vocabulary's worth of scores never leaves the device.
    """
    logits, *others = model.graph.output
    model.graph.node.extend(
        [
            helper.make_node("ArgMax", [logits.name], ["best/ids"], axis=2),
            helper.make_node("LogSoftmax", [logits.name], ["best/all"], axis=2),
            helper.make_node("GatherElements", ["best/all", "best/ids"], ["best/logprobs"], axis=2),
        ]
    )
    del model.graph.output[:]
    model.graph.output.extend(
        [
            helper.make_tensor_value_info("best/ids", TensorProto.INT64, None),
            helper.make_tensor_value_info("best/logprobs", TensorProto.FLOAT, None),
            *others,
        ]
    )


def write_graph(
    model: onnx.ModelProto, path: Path, build: Build, report: Callable[[str], None]
) -> None:
    if build.precision == "int8":
        report(f"Quantizing {path.name}")
        quantize_rows(model, lambda weight: weight.shape[1] >= _NARROWEST_QUANTIZED)
    elif build.precision == "fp16":
        report(f"Keeping {path.name} in fp32: this family has no fp16 form")
    save(model, path)
