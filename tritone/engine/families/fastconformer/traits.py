"""What the stages know of a prepared FastConformer without its networks."""

from pathlib import Path

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT
from tritone.engine.audio.filterbank import nemo_filterbank
from tritone.engine.families.fastconformer.spec import LONGEST_SECONDS, SUBSAMPLING, Spec
from tritone.engine.families.interface import Chunks, Traits
from tritone.engine.text.symbols import Symbols

_EMISSION_DELAY = 4  # a streaming model may name a token this many frames after its sound
_FRAME_SAMPLES = SUBSAMPLING * FRAME_SHIFT


def traits(folder: Path) -> Traits:
    spec = Spec.read(folder)
    first = (spec.chunk - 1) * _FRAME_SAMPLES + FRAME_LENGTH // 2
    # With a whole chunk of padding, even the segment's last frame is read as part of a chunk.
    padding = spec.chunk and (spec.chunk + _EMISSION_DELAY) * _FRAME_SAMPLES
    return Traits(
        nemo_filterbank(spec.bins, padding),
        chunks=Chunks(first, spec.chunk * _FRAME_SAMPLES) if spec.chunk else None,
        longest_segment_seconds=Traits.longest_segment_seconds if spec.chunk else LONGEST_SECONDS,
        languages=frozenset(spec.languages),
        supported_options=frozenset({"hotwords", "beam_size"}),
        punctuates="." in spec.symbols,
        reads_ahead=not spec.chunk,
    )


def vocabulary(folder: Path) -> Symbols:
    return Symbols(Spec.read(folder).symbols)
