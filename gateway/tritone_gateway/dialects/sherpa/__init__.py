"""The protocols of sherpa-onnx's and k2's servers."""
