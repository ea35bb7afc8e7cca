"""What the user chose for a node. None leaves the choice to Tritone."""

from dataclasses import dataclass
from pathlib import Path

from tritone_common.protocol.options import Redaction


@dataclass(frozen=True)
class Models:
    model: str = "openai/whisper-base"
    final_model: str | None = None
    extra_models: tuple[str, ...] = ()  # each as NAME=SOURCE
    language: str | None = None
    punctuation_model: str | None = None
    speaker_model: str | None = None
    turn_model: str | None = None
    vad_model: Path | None = None
    device: str = "auto"
    precision: str = "auto"
    full_window: bool = False
    fixed_shapes: bool = False
    threads: int | None = None
    instances: int | None = None
    stage_instances: int | None = None
    max_batch_size: int | None = None
    max_streams: int = 64
    aliases: tuple[str, ...] = ()
    redact: tuple[Redaction, ...] = ()


@dataclass(frozen=True)
class Ports:
    host: str = "127.0.0.1"
    http_port: int | None = None  # closed, since that server has known flaws
    grpc_port: int = 8001
    metrics_port: int = 8002

    def local(self, port: int) -> str:
        """The address at which this machine reaches one of the ports."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
