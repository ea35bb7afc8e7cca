"""Starts WhisperLive, which has no command of its own, in the peers' environment."""

import importlib
import logging
import os
import socket
import sys


def main(folder: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    logging.basicConfig(level=logging.INFO)  # its only sign of being ready
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    importlib.import_module("whisper_live.server").TranscriptionServer().run(
        "127.0.0.1",
        port,
        backend="faster_whisper",
        faster_whisper_custom_model_path=folder,
        max_clients=64,
        batch_enabled=True,  # one shared model, greedy, with no retries
        batch_max_queue_wait_s=60,  # refuse nobody: the measurement says what was held
    )


if __name__ == "__main__":
    main(sys.argv[1])
