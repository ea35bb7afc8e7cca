"""NVIDIA Riva's API for speech recognition, which is spoken over gRPC."""
