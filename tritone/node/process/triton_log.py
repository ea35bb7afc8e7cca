"""Reads Triton's output, so that a start is quiet and a failed one is explained in a line."""

import re
import subprocess
import sys
import threading
from collections import deque

from tritone.node.layout import LOG_PREFIX

# On a machine without a GPU, Triton logs these as errors and carries on.
_HARMLESS = re.compile("CUDA|CudaDriver|pinned|DCGM|GPU metrics")
_ERROR = re.compile(r"^E\d{4} .*?\] |^error: |error while loading shared libraries: ")
_UNKNOWN_FLAG = "unrecognized option"  # hundreds of lines of usage follow it
_CRASH = re.compile(r"Signal \((6|11)\) received")  # it lingers for 10 s after that


class TritonLog:
    def __init__(self, triton: "subprocess.Popen[bytes]") -> None:
        self._triton = triton
        self._held: deque[str] = deque(maxlen=200)
        self._warnings: dict[str, None] = {}  # every instance gives the same ones
        self._unknown_flags: list[str] = []
        self._shown = self.has_crashed = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def show_from_now(self) -> None:
        """And what the stages themselves warned of while they loaded."""
        self._shown = True
        for line in list(self._warnings):
            print(line, file=sys.stderr, flush=True)

    def first_error(self) -> str:
        """Call it once Triton has exited."""
        self._reader.join(timeout=2)
        lines = self._unknown_flags or list(filter(None, self._held))
        errors = [_ERROR.split(line)[-1] for line in lines if _ERROR.search(line)]
        causes = [
            error for error in errors if "failed to load" in error or not _HARMLESS.search(error)
        ]
        return (causes or lines[-1:] or ["it said nothing"])[0].strip('"').partition("\\n")[0]

    def _read(self) -> None:
        assert self._triton.stdout
        with self._triton.stdout as output:
            for raw in output:
                line = raw.decode(errors="replace").rstrip()
                self.has_crashed |= bool(_CRASH.match(line))
                if not self._shown:
                    self._held.append(line)
                    if line.startswith(LOG_PREFIX):
                        self._warnings[line] = None
                    elif (at := line.find(_UNKNOWN_FLAG)) >= 0:
                        self._unknown_flags.append(line[at:])
                elif not line.startswith("Signal (15)"):
                    print(line, file=sys.stderr, flush=True)
