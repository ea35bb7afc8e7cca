"""Measures a running server: error rate, speed, latency and capacity."""
