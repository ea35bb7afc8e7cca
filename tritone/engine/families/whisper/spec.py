"""What a prepared Whisper folder says about its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tritone.engine.types import Precision

FRAMES_PER_POSITION = 2
POSITION_SECONDS = 0.02
POSITION_SAMPLES = 320
WINDOW_POSITIONS = 1500

ENCODER = "encoder.onnx"
MEMORY = "memory.onnx"
DECODER = "decoder.onnx"
TOKENIZER = "tokenizer.json"
PIECES = "pieces.json"
_SPEC = "whisper.json"


@dataclass(frozen=True)
class Tail:
    """What stands for the padding behind a segment: see `encoder`."""

    sinks: list[int]  # positions, the one that draws the most attention first
    sinks_if_brief: list[int]  # a brief segment has other padding, which moves some
    kept: int  # how many of those behind the segment are encoded
    pooled: int  # how many positions stand for all the others


@dataclass(frozen=True)
class Spec:
    mel_bins: int
    width: int
    decoder_layers: int
    decoder_heads: int
    max_tokens: int
    end: int  # the end of the text; the tokens of the text itself lie below it
    start: int
    transcribe: int
    no_timestamps: int
    no_speech: int
    languages: dict[str, int]  # empty for an English-only model
    never_first: list[int]
    precision: Precision
    full_window: bool  # asked for, or chosen because no tail passed its check
    # Since format 2.
    tail: Tail | None = None
    tail_failed: bool = False
    language: str | None = None  # the one that a fine-tune is made for

    @property
    def floats(self) -> type[np.floating[Any]]:
        return np.float16 if self.precision == "fp16" else np.float32

    @property
    def head_width(self) -> int:
        return self.width // self.decoder_heads

    @property
    def is_large(self) -> bool:
        """Larger than Whisper small."""
        return self.width > 768

    @property
    def translates(self) -> bool:
        """Turbo and the distilled models, whose decoders are cut short, were not trained to."""
        return bool(self.languages) and not (self.is_large and self.decoder_layers <= 4)

    def prompt(
        self, language: str, translate: bool = False, before: Sequence[int] = ()
    ) -> list[int]:
        """`before` is the text that precedes the audio."""
        # In every Whisper, <|translate|> and <|startofprev|> lie at these places.
        task = [self.languages[language], self.transcribe - translate] if self.languages else []
        previous = [self.no_speech - 1, *before] if before else []
        return [*previous, self.start, *task, self.no_timestamps]

    def write(self, folder: Path) -> None:
        (folder / _SPEC).write_bytes(msgspec.json.encode(self))

    @classmethod
    def read(cls, folder: Path) -> "Spec":
        return msgspec.json.decode((folder / _SPEC).read_bytes(), type=cls)


def read_pieces(folder: Path) -> list[bytes]:
    """Each token's bytes."""
    return list(map(bytes.fromhex, msgspec.json.decode((folder / PIECES).read_bytes())))
