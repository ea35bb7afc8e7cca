"""Loads one of icefall's models: a transducer or one for CTC, streaming or not."""

from pathlib import Path
from typing import Any

import numpy as np

from tritone.engine.audio.filterbank import whisper_normalized
from tritone.engine.decoding.beam import Search
from tritone.engine.decoding.ctc import CtcSearch
from tritone.engine.families.chunked_segments import ChunkedSegments, Chunking
from tritone.engine.families.interface import Model
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.device_search import DeviceSearch
from tritone.engine.families.transducer.hotwords import HotwordTokenizer
from tritone.engine.families.transducer.offline import OfflineTransducer
from tritone.engine.families.transducer.search import TransducerSearch
from tritone.engine.runtime import Runtime


def load(folder: Path, runtime: Runtime) -> Model[Any]:
    model = layout.Description.read(folder)
    search = _search(folder, model, runtime)
    normalized = whisper_normalized if model.whisper_features else lambda frames: frames
    if not model.window:
        return OfflineTransducer(folder, search, normalized, runtime)
    # sherpa-onnx too waits for one frame more than the window.
    lead = np.zeros((0, model.bins), np.float32)
    chunking = Chunking(model.window, model.shift, model.window + 1, lead, normalized)
    return ChunkedSegments(folder / layout.ENCODER, search, chunking, runtime)


def _search(folder: Path, model: layout.Description, runtime: Runtime) -> Search:
    if model.context_size:
        return (DeviceSearch if runtime.pads_batches else TransducerSearch)(folder, model, runtime)
    return CtcSearch(
        HotwordTokenizer(model.symbols, folder / layout.PIECES), model.frame_seconds, blank=0
    )
