"""The ports: they carry dialects over WebSocket, HTTP and TCP."""
