"""What the stages know of a prepared transducer without its networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT
from tritone.engine.audio.filterbank import kaldi_filterbank, whisper_filterbank
from tritone.engine.families.interface import Chunks, Traits
from tritone.engine.families.transducer import layout
from tritone.engine.text.symbols import Symbols

_SUPPORTED_OPTIONS = frozenset({"hotwords", "beam_size"})
_EMISSION_DELAY_FRAMES = 20  # a streaming model may name a token this long after its sound


def traits(folder: Path) -> Traits:
    model = layout.Description.read(folder)
    # With a whole window of padding, even the segment's last frame is read as part of a chunk.
    padding = model.window + _EMISSION_DELAY_FRAMES if model.window else 0
    filterbank = kaldi_filterbank(window="povey", snip_edges=False, high_freq=-400, bins=model.bins)
    if model.whisper_features:  # framed as Kaldi frames them, which is what sherpa-onnx does
        mels = whisper_filterbank(model.bins)
        filterbank = replace(mels, lead=filterbank.lead, mirror="symmetric", trail=filterbank.trail)
    filterbank = replace(filterbank, padding=padding * FRAME_SHIFT)
    if not model.window:
        return Traits(
            filterbank,
            longest_segment_seconds=model.longest_seconds,
            supported_options=_SUPPORTED_OPTIONS,
            lacks=_lacking(model.symbols),
        )
    first = model.window * FRAME_SHIFT + FRAME_LENGTH - filterbank.lead
    return Traits(
        filterbank,
        chunks=Chunks(first, model.shift * FRAME_SHIFT),
        supported_options=_SUPPORTED_OPTIONS,
        lacks=_lacking(model.symbols),
    )


def _lacking(symbols: Sequence[str]) -> Callable[[str], bool]:
    """Marks are left out of a hotword, so only letters and digits can be lacking."""
    has_bytes = Symbols(symbols).byte_level or "<0xE4>" in symbols
    alphabet = set("".join(each for each in symbols if not each.startswith("<")).lower())
    return lambda each: each.isalnum() and not has_bytes and each.lower() not in alphabet


def vocabulary(folder: Path) -> Symbols:
    return Symbols(layout.Description.read(folder).symbols)
