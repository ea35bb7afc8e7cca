"""What the stages know of a streaming Paraformer without its networks."""

from pathlib import Path

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT
from tritone.engine.families.funasr.front_end import FrontEnd, filterbank, read_metadata
from tritone.engine.families.interface import Chunks, Traits
from tritone.engine.families.paraformer.traits import Pieces

ENCODER, DECODER = "encoder.onnx", "decoder.onnx"
DECODER_INPUTS = ("enc", "enc_len", "acoustic_embeds", "acoustic_embeds_len")
HISTORY, CHUNK, LOOK_AHEAD = 5, 10, 3


def traits(folder: Path) -> Traits:
    metadata = read_metadata(folder)
    front_end = FrontEnd.of(metadata)
    first = frames_needed(front_end)
    # At worst the audio ends in the first frame of a look-ahead, which the next chunk must read.
    padding = (first + LOOK_AHEAD * front_end.shift - 1) * FRAME_SHIFT + FRAME_LENGTH
    return Traits(
        filterbank(metadata, padding),
        chunks=Chunks(
            (first - 1) * FRAME_SHIFT + FRAME_LENGTH,
            CHUNK * front_end.shift * FRAME_SHIFT,
        ),
    )


def frames_needed(front_end: FrontEnd) -> int:
    """A chunk's frames and, as in sherpa-onnx, one more."""
    return (CHUNK - 1) * front_end.shift + front_end.window + 1


vocabulary = Pieces
