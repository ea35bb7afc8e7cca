"""faster-whisper behind the thinnest of servers, run in the peers' environment.

A connection sends 16-bit samples and shuts its side; the answer is the text.
"""

import socket
import sys

import numpy as np


def main(folder: str, batch_size: int) -> None:
    # CTranslate2 imports these where they are installed, and their memory is not its fault.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=1)
    # The cheapest that it offers: greedy, with no retries, timestamps or language detection.
    settings = {"language": "en", "beam_size": 1, "temperature": 0.0, "without_timestamps": True}
    if batch_size:
        model, settings["batch_size"] = BatchedInferencePipeline(model), batch_size
    else:
        settings["condition_on_previous_text"] = False
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"Listening on port {listener.getsockname()[1]}.", flush=True)
        while True:
            with listener.accept()[0] as connection, connection.makefile("rb") as request:
                samples = np.frombuffer(request.read(), "<i2").astype(np.float32) / 32768
                segments, _ = model.transcribe(samples, **settings)
                connection.sendall(" ".join(segment.text for segment in segments).encode())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
