"""Speech recognition on arrays. It knows neither Triton nor sockets."""

import os

# ONNX Runtime reports to its makers unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
