"""Speech recognition on arrays. It knows neither Triton nor sockets."""
