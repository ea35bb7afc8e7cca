"""What an operator may set. `tritone gateway --help` describes each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tritone_common.protocol.options import Redaction


class StartError(Exception):
    """The gateway cannot start. The message is one line, written for the user."""


@dataclass(frozen=True)
class SherpaPreferences:
    """What sherpa's clients cannot say for themselves."""

    sample_rate: int = 16_000
    language: str | None = None
    final: Literal["segment", "stream"] = "segment"
    ending: Literal["close", "done"] = "close"
    reply: Literal["auto", "json", "text"] = "auto"


@dataclass(frozen=True)
class Settings:
    triton: tuple[str, ...] = ("127.0.0.1:8001",)
    host: str = "127.0.0.1"
    port: int = 6006
    workers: int = 1
    riva_port: int | None = None  # on `host`
    wyoming_host: str = "127.0.0.1"
    wyoming_port: int | None = None
    audiosocket_host: str = "127.0.0.1"
    audiosocket_port: int | None = None
    callback: str | None = field(default=None, repr=False)  # of calls that name none
    allowed_urls: tuple[str, ...] = ()  # prefixes of those that callers may name
    webhook_secrets: tuple[str, ...] = field(default=(), repr=False)
    jobs_dir: Path | None = None
    jobs_database: str | None = field(default=None, repr=False)
    jobs_at_once: int = 8  # in each worker
    jobs_max_queued: int = 100_000  # of each key
    jobs_max_gib: float = 100.0
    jobs_keep_hours: float = 168.0
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    api_keys_file: Path | None = None
    metrics_key: str | None = field(default=None, repr=False)
    allow_anonymous: bool = False
    allowed_origins: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_delay: float = 2.0  # seconds, like the three below
    failover_timeout: float = 120.0
    peer_timeout: float = 40.0
    drain_seconds: float = 10.0
    log_level: str = "info"
    language: str | None = None  # of requests that name none
    redact: tuple[Redaction, ...] = ()  # in every stream
    gateway_key: str | None = field(default=None, repr=False)  # for nodes that mask
    rnnoise: Path | None = None  # a copy for the page, in place of npm's
    sherpa: SherpaPreferences = field(default_factory=SherpaPreferences)

    @property
    def asks_for_keys(self) -> bool:
        return bool(self.api_keys or self.api_keys_file)
