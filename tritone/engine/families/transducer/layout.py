"""What a prepared transducer's folder holds."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

ENCODER, DECODER, JOINER = "encoder.onnx", "decoder.onnx", "joiner.onnx"
PIECES = "bpe.model"  # only where the model came with one
_DESCRIPTION = "transducer.json"


@dataclass(frozen=True)
class Description:
    symbols: list[str]
    bins: int
    context_size: int  # the tokens that the decoder reads; 0 for CTC, which has none
    frame_seconds: float  # between the encoder's outputs
    window: int = 0  # the frames that a streaming encoder reads at a time; 0 if it does not stream
    shift: int = 0  # those of them that it then leaves behind
    longest_seconds: float = 0  # what an encoder that does not stream can read
    whisper_features: bool = False  # since format 3

    @classmethod
    def read(cls, folder: Path) -> "Description":
        return cls(**json.loads((folder / _DESCRIPTION).read_bytes()))

    def write(self, folder: Path) -> None:
        (folder / _DESCRIPTION).write_text(json.dumps(asdict(self)))
