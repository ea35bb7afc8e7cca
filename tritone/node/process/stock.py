"""Runs Triton on a stored repository as it is, with no supervisor and no drain."""

import asyncio
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone.node.process.launch import Launcher, scratch_folder
from tritone.node.process.probe import probe_node
from tritone.node.process.triton_log import TritonLog
from tritone.node.settings import Ports
from tritone_common.protocol.errors import TritoneError

_GLANCE_SECONDS = 0.2
_PROBE_TIMEOUT_SECONDS = 120
_STOP_SECONDS = 60  # more than Triton's own wait for requests, which a flag may raise


def run_stock(
    repository: Path,
    ports: Ports,
    tritonserver: Path | None,
    flags: Sequence[str],
    on_ready: Callable[[], None],
) -> None:
    """Until it is interrupted. Raises SetupError if Triton ends by itself."""
    if not any(repository.glob("*/config.pbtxt")):
        raise SetupError(f"{repository} holds no models: write them with `tritone repository`")
    with scratch_folder() as scratch:
        launcher = Launcher(scratch, tritonserver)
        triton = launcher.start(repository.resolve(), ports, flags)
        try:
            log = TritonLog(triton)
            while not _answers(ports):
                with suppress(subprocess.TimeoutExpired):
                    triton.wait(_GLANCE_SECONDS)
                    raise SetupError(f"Triton did not start: {log.first_error()}")
            log.show_from_now()
            on_ready()
            raise SetupError(f"Triton ended with status {triton.wait()}")
        finally:
            triton.terminate()
            with suppress(subprocess.TimeoutExpired):
                triton.wait(_STOP_SECONDS)
            launcher.kill(triton)


def _answers(ports: Ports) -> bool:
    with suppress(TritoneError, OSError):
        asyncio.run(probe_node(ports.local(ports.grpc_port), _PROBE_TIMEOUT_SECONDS))
        return True
    return False
