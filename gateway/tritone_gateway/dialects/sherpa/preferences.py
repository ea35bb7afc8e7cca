"""What sherpa's clients cannot say for themselves. `tritone gateway --help` describes each."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SherpaPreferences:
    sample_rate: int = 16_000
    language: str | None = None
    final: Literal["segment", "stream"] = "segment"
    ending: Literal["close", "done"] = "close"
    reply: Literal["auto", "json", "text"] = "auto"
