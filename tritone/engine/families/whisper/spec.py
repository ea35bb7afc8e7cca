"""What a prepared Whisper folder says about its model."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tritone.engine.families.seam import Precision

FRAMES_PER_POSITION = 2
POSITION_SECONDS = 0.02
WINDOW_POSITIONS = 1500

ENCODER = "encoder.onnx"
MEMORY = "memory.onnx"
DECODER = "decoder.onnx"
TOKENIZER = "tokenizer.json"
PIECES = "pieces.json"
_SPEC = "whisper.json"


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
    full_window: bool

    @property
    def floats(self) -> type[np.floating[Any]]:
        return np.float16 if self.precision == "fp16" else np.float32

    @property
    def head_width(self) -> int:
        return self.width // self.decoder_heads

    def prompt(self, language: str) -> list[int]:
        task = [self.languages[language], self.transcribe] if self.languages else []
        return [self.start, *task, self.no_timestamps]

    def write(self, folder: Path) -> None:
        (folder / _SPEC).write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> "Spec":
        return cls(**json.loads((folder / _SPEC).read_text()))
