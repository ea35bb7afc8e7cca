"""Builds, edits and quantizes ONNX graphs, to prepare a model."""
