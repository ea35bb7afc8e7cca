"""FunASR's SenseVoice."""
