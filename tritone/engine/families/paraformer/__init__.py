"""FunASR's non-streaming Paraformer."""
