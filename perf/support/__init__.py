"""Servers, callers and tools for the measurements."""
