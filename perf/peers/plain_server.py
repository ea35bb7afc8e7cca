"""The thinnest of servers, for the peers that are only libraries.

A connection sends 16-bit samples and shuts its side; the answer is the text.
"""

import socket
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

Samples = npt.NDArray[np.float32]


def serve(transcribe: Callable[[Samples], str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"Listening on port {listener.getsockname()[1]}.", flush=True)
        while True:
            with listener.accept()[0] as connection, connection.makefile("rb") as request:
                samples = np.frombuffer(request.read(), "<i2").astype(np.float32) / 32768
                connection.sendall(transcribe(samples).encode())
