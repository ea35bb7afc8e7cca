"""FunASR's runtime protocol."""
