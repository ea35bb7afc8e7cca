"""FunASR's streaming Paraformer."""
