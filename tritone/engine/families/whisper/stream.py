"""What Whisper keeps for a whole stream."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritone.engine.decoding.context_graph import ContextGraph


@dataclass
class StreamState:
    language: str | None
    detects: bool
    beam_size: int
    hotwords: ContextGraph | None
    trusts_vad: bool = True
    is_clip: bool = False  # all its segments are read in one call
    translates: bool = False
    prompt: Sequence[int] = ()
