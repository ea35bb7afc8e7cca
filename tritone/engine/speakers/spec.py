"""What a prepared speaker model's folder holds, and the features that each kind takes."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tritone.engine.audio.filterbank import Filterbank, kaldi_filterbank, nemo_filterbank

GRAPH, SPEC = "embedder.onnx", "speakers.json"

Framework = Literal["3d-speaker", "wespeaker", "nemo"]


class Spec(Struct, frozen=True):
    framework: Framework
    bins: int = 80

    @classmethod
    def of(cls, folder: Path) -> "Spec":
        return msgspec.json.decode((folder / SPEC).read_bytes(), type=cls)

    @property
    def filterbank(self) -> Filterbank:
        """As in training. sherpa-onnx's own differs for WeSpeaker and NeMo."""
        if self.framework == "nemo":
            return nemo_filterbank(self.bins)
        is_wespeaker = self.framework == "wespeaker"
        return kaldi_filterbank(
            window="hamming" if is_wespeaker else "povey",
            snip_edges=True,
            high_freq=0,
            sample_scale=32_768 if is_wespeaker else 1,
            bins=self.bins,
        )
