"""What a prepared FastConformer's folder says about its model."""

from pathlib import Path

import msgspec
from msgspec import Struct

ENCODER, DECODER, JOINER = "encoder.onnx", "decoder.onnx", "joiner.onnx"
GREEDY_STEP = "greedy_step.onnx"  # only beside a padded encoder
TOKENIZER = "tokenizer.json"
_SPEC, _PADDED = "fastconformer.json", "padded.json"

SUBSAMPLING = 8  # feature frames for each of the encoder's
FRAME_SECONDS = 0.08
LONGEST_SECONDS = 30  # of a segment that is read whole
MOST_FRAMES = round(LONGEST_SECONDS / FRAME_SECONDS) + 1
CAUSAL_LEAD = 14  # the feature frames before its own that a causal encoder's frame reads


class Spec(Struct, frozen=True, kw_only=True):
    symbols: list[str]
    blank: int
    bins: int
    languages: list[str]  # none where they are not known
    state_width: int = 0  # of the decoder; 0 for CTC, which has none
    most_tokens_a_frame: int = 0
    chunk: int = 0  # the frames that a streaming encoder gives at a time; 0 if it does not stream
    prompts: dict[str, int] = {}  # by language tag and for "auto", where the encoder takes one

    @property
    def window(self) -> int:
        """The feature frames that a streaming encoder reads for one chunk."""
        return CAUSAL_LEAD + (self.chunk - 1) * SUBSAMPLING + 1

    def write(self, folder: Path) -> None:
        (folder / _SPEC).write_bytes(msgspec.json.encode(self))

    @classmethod
    def read(cls, folder: Path) -> "Spec":
        return msgspec.json.decode((folder / _SPEC).read_bytes(), type=cls)


class Padded(Struct, frozen=True):
    """Written beside an encoder that takes rows of MOST_FRAMES. Since format 6."""

    gap: int  # the frames between two segments of a row, which no convolution reaches across

    def write(self, folder: Path) -> None:
        (folder / _PADDED).write_bytes(msgspec.json.encode(self))

    @classmethod
    def read(cls, folder: Path) -> "Padded | None":
        path = folder / _PADDED
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else None
