"""sherpa-onnx's offline diarization: pyannote's segmentation, embeddings, and clustering."""

from collections.abc import Callable
from pathlib import Path

import huggingface_hub as hub
import onnx
import sherpa_onnx

from perf.support.tools import TOOLS
from tritone.bench.rttm import Turn
from tritone_common.audio import Samples

_SEGMENTATION = "onnx-community/pyannote-segmentation-3.0"
_METADATA = {  # which sherpa-onnx's own export of the same network has
    "sample_rate": 16_000,
    "window_size": 160_000,
    "receptive_field_size": 991,
    "receptive_field_shift": 270,
    "num_speakers": 3,
    "powerset_max_classes": 2,
    "num_classes": 7,
}


def sherpa_diarizer(embeddings: Path, threshold: float) -> Callable[[Samples], list[Turn]]:
    model = onnx.load(hub.hf_hub_download(_SEGMENTATION, "onnx/model.onnx"))
    onnx.helper.set_model_props(model, {name: str(value) for name, value in _METADATA.items()})
    onnx.save(model, segmentation := TOOLS / "segmentation.onnx")
    pyannote = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(str(segmentation))
    diarizer = sherpa_onnx.OfflineSpeakerDiarization(
        sherpa_onnx.OfflineSpeakerDiarizationConfig(
            segmentation=sherpa_onnx.OfflineSpeakerSegmentationModelConfig(pyannote),
            embedding=sherpa_onnx.SpeakerEmbeddingExtractorConfig(str(embeddings)),
            clustering=sherpa_onnx.FastClusteringConfig(threshold=threshold),
        )
    )

    def diarize(samples: Samples) -> list[Turn]:
        turns = diarizer.process(samples).sort_by_start_time()
        return [Turn(each.start, each.end, str(each.speaker)) for each in turns]

    return diarize
