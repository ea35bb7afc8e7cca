"""Makes NVIDIA's `tritonserver` run in this Python environment."""

import ctypes
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone.node.settings import Ports
from tritone_common.process.scratch import restore_folder

_PREFIX = "tritone-node-"
_STUB = "triton_python_backend_stub"
_SHARED_MEMORY = Path("/dev/shm")
_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 5  # for requests in flight
# Its input ends when this process does, however that happens.
_REAPER = "read _; kill -KILL -$0"


class Launcher:
    """Holds what a launch needs in a scratch folder, whose name also marks the shared memory."""

    def __init__(self, scratch: Path, tritonserver: Path | None = None) -> None:
        """Without a `tritonserver`, it runs that of the nvidia-pytriton wheel."""
        self.scratch = scratch
        self._reaper: subprocess.Popen[bytes] | None = None
        self.environment = {
            # The stub takes its environment from the first python3 on PATH.
            "PATH": _prepend("PATH", [Path(sys.executable).parent]),
            "OPENBLAS_NUM_THREADS": "1",
            "TMPDIR": str(scratch),
        }
        self._package: Path | None = None  # the wheel's, whose backend is copied to the scratch
        self._binary, self._backends = _installed(tritonserver) if tritonserver else self._wheels()
        self.copy_backend()

    def copy_backend(self) -> None:
        """The wheel keeps the stub for this Python apart from the backend."""
        if not self._package:
            return
        backend, wheel = self._backends / "python", self._package / "tritonserver"
        stubs = wheel / "python_backend_stubs" / sysconfig.get_python_version()
        try:
            shutil.rmtree(backend, ignore_errors=True)
            backend.mkdir(parents=True)
            for file in [*(wheel / "backends/python").iterdir(), stubs / _STUB]:
                if file.is_file():
                    shutil.copy(file, backend)
        except OSError as error:
            raise _no_scratch(error) from None

    def use_only(self, gpus: Sequence[int]) -> None:
        """Triton takes memory on every GPU that it sees. It will number these from 0."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        own = (visible.split(",")[gpu] if visible else str(gpu) for gpu in gpus)
        self.environment["CUDA_VISIBLE_DEVICES"] = ",".join(own)

    def command(self, repository: Path, ports: Ports) -> list[str]:
        http = [f"--http-address={ports.host}", f"--http-port={ports.http_port}"]
        return [
            str(self._binary),
            f"--model-repository={repository}",
            f"--backend-directory={self._backends}",
            f"--backend-config=python,shm-region-prefix-name={self.scratch.name}_",
            "--disable-auto-complete-config",
            "--log-info=false",
            "--pinned-memory-pool-byte-size=0",
            f"--exit-timeout-secs={_EXIT_SECONDS}",
            *(["--allow-http=false"] if ports.http_port is None else http),
            f"--grpc-address={f'[{ports.host}]' if ':' in ports.host else ports.host}",
            f"--grpc-port={ports.grpc_port}",
            f"--metrics-address={ports.host}",
            f"--metrics-port={ports.metrics_port}",
        ]

    def start(
        self, repository: Path, ports: Ports, flags: Sequence[str] = ()
    ) -> "subprocess.Popen[bytes]":
        """Triton gets a process group of its own, so that Ctrl-C reaches only us."""
        triton = subprocess.Popen(
            [*self.command(repository, ports), *flags],
            cwd=self.scratch,  # the stubs would import modules from the user's folder
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        # Not a `preexec_fn`, which would fork beside gRPC's threads. It would also spare the
        # stubs, and one that is at work when Triton dies waits for it for ever.
        try:
            self._reaper = subprocess.Popen(
                ["/bin/sh", "-c", _REAPER, str(triton.pid)],
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            self.kill(triton)
            raise
        return triton

    def kill(self, triton: "subprocess.Popen[bytes]") -> None:
        with suppress(ProcessLookupError):
            os.killpg(triton.pid, signal.SIGKILL)
        reaper, self._reaper = self._reaper, None
        if reaper:
            reaper.kill()
            reaper.communicate()
        triton.wait()
        _free_shared_memory(self.scratch)

    def _wheels(self) -> tuple[Path, Path]:
        """The wheel's server, and the place for its backends."""
        spec = find_spec("pytriton")
        if not spec or not spec.origin:
            raise SetupError("nvidia-pytriton, which holds tritonserver, is not installed")
        package = Path(spec.origin).parent
        libraries = [package.parent / "nvidia_pytriton.libs", *_libpython_folder()]
        self.environment["LD_LIBRARY_PATH"] = _prepend("LD_LIBRARY_PATH", libraries)
        self._package = package
        return package / "tritonserver/bin/tritonserver", self.scratch / "backends"


def _installed(tritonserver: Path) -> tuple[Path, Path]:
    """A server laid out as in NVIDIA's images, and its folder of backends."""
    if not (found := shutil.which(tritonserver)):
        raise SetupError(f"--tritonserver {tritonserver} is not a program")
    backends = Path(found).resolve().parent.parent / "backends"
    if not (backends / "python").is_dir():
        raise SetupError(f"--tritonserver {tritonserver} has no Python backend in {backends}")
    return Path(found).absolute(), backends


def die_with_parent(number: signal.Signals) -> None:
    """Call it in a child process: the kernel sends the signal when the parent is gone."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(number))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder that is removed afterwards, or by the next node if this one is killed."""
    _sweep_after_killed_nodes()
    try:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    except OSError as error:
        raise _no_scratch(error) from None
    try:
        with claimed(folder):
            yield folder
    finally:
        _remove(folder)


@contextmanager
def claimed(scratch: Path) -> Iterator[None]:
    """Keep other nodes from sweeping it. It is made again if a cleaner has removed it."""
    with ExitStack() as held:
        try:
            restore_folder(scratch)
            if not (scratch / "lock").exists():
                fcntl.flock(held.enter_context((scratch / "claim").open("w")), fcntl.LOCK_EX)
                (scratch / "claim").rename(scratch / "lock")
        except OSError as error:
            raise _no_scratch(error) from None
        yield


def claim_ports(ports: Ports) -> Ports:
    """Check that the ports are free, and choose a free one for each that is 0."""
    chosen = {}
    with ExitStack() as held:
        for name in ("http_port", "grpc_port", "metrics_port"):
            port, flag = getattr(ports, name), f"--{name.replace('_', '-')}"
            if port is None:
                continue
            family = socket.AF_INET6 if ":" in ports.host else socket.AF_INET
            try:
                listener = socket.create_server((ports.host, port), family=family)
            except OSError as error:
                reason = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
                )
                raise SetupError(
                    f"cannot listen on {ports.host}:{port} ({flag}): {reason}"
                ) from None
            chosen[name] = held.enter_context(listener).getsockname()[1]
    return replace(ports, **chosen)


def _sweep_after_killed_nodes() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError), path.open() as lock:  # a live node holds its lock
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(path.parent)


def _remove(scratch: Path) -> None:
    _free_shared_memory(scratch)
    for each in scratch.glob("*/"):  # the lock goes last, or a kill would hide the rest from sweeps
        shutil.rmtree(each, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)


def _no_scratch(error: OSError) -> SetupError:
    return SetupError(f"cannot write to the temporary folder (TMPDIR moves it): {error}")


def _free_shared_memory(scratch: Path) -> None:
    for region in _SHARED_MEMORY.glob(f"{scratch.name}_*"):
        region.unlink(missing_ok=True)


def _libpython_folder() -> list[Path]:
    """Triton's stub links to the shared libpython, which not every Python comes with."""
    version = sysconfig.get_python_version()
    name = f"libpython{version}.so.1.0"
    libdir = Path(sysconfig.get_config_var("LIBDIR") or "")
    multiarch = sysconfig.get_config_var("MULTIARCH") or ""
    for folder in (libdir, libdir / multiarch, Path(sys.base_prefix, "lib")):
        if (folder / name).exists():
            return [folder]
    raise SetupError(
        f"Triton needs {name}, which this Python lacks: install it (apt install "
        f"libpython{version}), or run `make install`, which gets a Python that has it"
    )


def _prepend(variable: str, folders: Sequence[Path]) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))
