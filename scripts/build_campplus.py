"""Exports the trained CAM++ in sherpa-onnx's format, for tests and benchmarks without a hub.

python -m scripts.build_campplus WEIGHTS TARGET

WEIGHTS is 3D-Speaker's `campplus_cn_en_common.pt`. It needs PyTorch, onnx and the source of
`funasr`; `perf.support.tools.campplus` sets all that up.
"""

import importlib.util
import sys
from types import ModuleType

import onnx
import torch

METADATA = {
    "framework": "3d-speaker",
    "language": "Chinese-English",
    "sample_rate": "16000",
    "output_dim": "192",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}


def _import_only_the_network() -> None:
    """`funasr` would import all its models, and their many dependencies."""
    spec = importlib.util.find_spec("funasr")
    assert spec
    sys.modules["funasr"] = importlib.util.module_from_spec(spec)
    for name, unused in {
        "funasr.models.campplus.utils": "extract_feature",
        "funasr.utils.load_utils": "load_audio_text_image_video",
    }.items():
        sys.modules[name] = ModuleType(name)
        setattr(sys.modules[name], unused, None)


def main(weights: str, target: str) -> None:
    _import_only_the_network()
    from funasr.models.campplus.model import CAMPPlus

    network = CAMPPlus(memory_efficient=False).eval()
    network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    torch.onnx.export(
        network,
        torch.zeros(1, 345, 80),
        target,
        input_names=["x"],
        output_names=["embedding"],
        dynamic_axes={"x": {0: "N", 1: "T"}, "embedding": {0: "N"}},
        opset_version=13,
        dynamo=False,
    )
    model = onnx.load(target)
    onnx.helper.set_model_props(model, METADATA)
    onnx.save(model, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
