"""The WebSocket and HTTP gateway in front of Tritone's nodes. It has no public Python API."""
