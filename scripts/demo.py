"""`make run`: starts a server, streams the bundled clip through it and serves until Ctrl-C."""

import os
import signal
import subprocess
import sys
from pathlib import Path

CLIP = Path(__file__).parent.parent / "examples/hello.flac"
TRITONE = [sys.executable, "-m", "tritone"]
READY = "Ready on "


def main() -> int:
    os.environ.setdefault("TRITONE_LOG_LEVEL", "warning")
    with subprocess.Popen([*TRITONE, "serve"], stdout=subprocess.PIPE, text=True) as server:
        # Ctrl-C reaches the server too, which cleans up. Wait for it.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        addresses = ""
        for line in server.stdout or ():
            addresses += line
            if line.startswith(READY):
                url = line.removeprefix(READY).strip()
                print(f"\nStreaming {CLIP.name} (synthetic speech) at its own pace:\n", flush=True)
                subprocess.run(
                    [*TRITONE, "transcribe", "--live", "--server", url, CLIP], check=False
                )
                print(f"\n{addresses}Open that address in a browser. Ctrl-C stops.", flush=True)
    return server.returncode


if __name__ == "__main__":
    sys.exit(main())
