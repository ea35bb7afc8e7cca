"""Transducers in sherpa-onnx's format: an encoder, streaming or not, a decoder and a joiner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT
from tritone.engine.families.seam import Build, Model, Traits
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.files import choose
from tritone.engine.families.transducer.offline import OfflineTransducer
from tritone.engine.families.transducer.preparation import prepare
from tritone.engine.families.transducer.streaming import StreamingTransducer
from tritone.engine.filterbank import kaldi_filterbank
from tritone.engine.runtime import Runtime
from tritone.engine.symbols import Symbols

__all__ = ["choose_files", "load", "prepare", "recognises", "traits", "vocabulary"]

_HONOURS = frozenset({"hotwords", "beam_size"})
_EMISSION_DELAY_FRAMES = 20  # a streaming model may name a token this long after its sound


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    return list(choose(names).values())


def recognises(files: Sequence[Path]) -> bool:
    return bool(choose([file.name for file in files]))


def traits(folder: Path) -> Traits:
    model = layout.Description.read(folder)
    # With a whole window of padding, even the segment's last frame is read as part of a chunk.
    padding = model.window + _EMISSION_DELAY_FRAMES if model.window else 0
    filterbank = kaldi_filterbank(
        window="povey",
        snip_edges=False,
        high_freq=-400,
        bins=model.bins,
        padding=padding * FRAME_SHIFT,
    )
    if not model.window:
        return Traits(filterbank, longest_segment_seconds=model.longest_seconds, honours=_HONOURS)
    first = model.window * FRAME_SHIFT + FRAME_LENGTH - filterbank.lead
    return Traits(filterbank, chunk_samples=(first, model.shift * FRAME_SHIFT), honours=_HONOURS)


def vocabulary(folder: Path) -> Symbols:
    return Symbols(layout.Description.read(folder).symbols)


def load(folder: Path, runtime: Runtime) -> Model[Any]:
    model = layout.Description.read(folder)
    return (StreamingTransducer if model.window else OfflineTransducer)(folder, model, runtime)
