"""Transducers in sherpa-onnx's format: an encoder, streaming or not, a decoder and a joiner."""
