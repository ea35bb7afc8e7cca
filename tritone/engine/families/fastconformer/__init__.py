"""NVIDIA's FastConformer: Parakeet, which reads whole segments, and Nemotron, which streams."""
