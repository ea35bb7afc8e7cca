"""What the stages know of a prepared FastConformer without its networks."""

from pathlib import Path

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT
from tritone.engine.audio.filterbank import nemo_filterbank
from tritone.engine.decoding.scripts import scripts_in
from tritone.engine.families.fastconformer.margins import margins
from tritone.engine.families.fastconformer.spec import LONGEST_SECONDS, SUBSAMPLING, Spec
from tritone.engine.families.fastconformer.vocabulary import MARKS, UNKNOWN_LETTERS, Vocabulary
from tritone.engine.families.interface import Chunks, Traits

_EMISSION_DELAY = 4  # a streaming model may name a token this many frames after its sound
_FRAME_SAMPLES = SUBSAMPLING * FRAME_SHIFT


def traits(folder: Path) -> Traits:
    spec = Spec.read(folder)
    first = (spec.chunk - 1) * _FRAME_SAMPLES + FRAME_LENGTH // 2
    # With a whole chunk of padding, even the segment's last frame is read as part of a chunk.
    padding = spec.chunk and (spec.chunk + _EMISSION_DELAY) * _FRAME_SAMPLES
    alphabet = set("".join(each for each in spec.symbols if not each.startswith("<")).lower())
    alphabet |= {UNKNOWN_LETTERS.get(script, "") for script in scripts_in("".join(alphabet))}
    return Traits(
        nemo_filterbank(spec.bins, padding),
        chunks=Chunks(first, spec.chunk * _FRAME_SAMPLES) if spec.chunk else None,
        longest_segment_seconds=Traits.longest_segment_seconds if spec.chunk else LONGEST_SECONDS,
        languages=frozenset(spec.languages),
        supported_options=frozenset({"hotwords", "beam_size"}),
        lacks=lambda character: character.lower() not in alphabet and character not in MARKS,
        punctuates="." in spec.symbols,
        reads_ahead=not spec.chunk,
        margins=None if spec.chunk else margins,
        joins_turns=not spec.chunk,
    )


def vocabulary(folder: Path) -> Vocabulary:
    return Vocabulary(Spec.read(folder).symbols)
