"""Drives a stream's Triton sequences, for the gateway and for the client's `grpc://`."""
